"""Each recipe gives a TensorFlow that computes on the CPU, and lists a simulated GPU without passing on it."""

import shutil

import pytest

from envbuilder.verify.program import definitions
from tests.support.real import ON_THE_CPU, sh
from tests.support.simulator import H100, K80, PASCAL
from tests.support.user import ROOT

pytestmark = pytest.mark.real

SPOILT_CONVOLUTIONS = f"""{definitions()}
from envbuilder.frameworks.probing.main import Failure, Request, TensorFlowProbe
probe = TensorFlowProbe(Request(["tensorflow"]))
probe.load()
real = probe.tf.nn.conv2d
for probe.device, factor in ((probe.GPU, 1), (probe.CPU, 1.01), (probe.CPU, float("nan"))):
    probe.tf.nn.conv2d = lambda *arguments: real(*arguments) * factor
    try:
        probe.step_convolution()
    except Failure as failure:
        print(failure)
"""


@pytest.mark.quick
def test_the_default_is_the_newest_release(newest, catalog):
    assert newest.created.pins["tensorflow"] == catalog.of("tensorflow").builds[0].version


@pytest.mark.quick
def test_it_passes_on_the_cpu_and_claims_no_gpu(newest):
    assert (newest.created.steps, newest.created.json["gpu_verified"]) == (ON_THE_CPU, False)


@pytest.mark.quick
def test_a_second_create_has_nothing_to_do_and_still_claims_no_gpu(newest):
    said = newest("create", "tf-gpu").said
    assert "up to date" in said and "GPU not verified" in said


@pytest.mark.quick
@pytest.mark.parametrize("command", ["create --require-gpu", "verify"])
def test_a_command_that_needs_a_gpu_has_its_own_status_without_one(newest, command):
    assert newest(*command.split(), "--json", status=3).json["gpu_verified"] is False


@pytest.mark.quick
def test_a_simulated_gpu_is_listed_and_fails_the_convolution(newest, copy_of, driver):
    user, _ = copy_of(newest)
    result = user("verify", "--json", env=driver | H100 | {"SIM_GPUS": ";".join([H100["SIM_GPUS"]] * 2)}, status=1)
    assert [result.steps[name] for name in ("libraries", "devices", "convolution")] == ["passed", "passed", "failed"]
    assert not result.json["gpu_verified"] and result.codes("error")[-1] == "step-failed"


@pytest.mark.quick
def test_the_probe_catches_real_tensorflow_falling_back_or_going_wrong(newest):
    fallback, wrong, nan = newest.python(SPOILT_CONVOLUTIONS).splitlines()
    assert "ran on" in fallback and "differs" in wrong and "NaN" in nan


@pytest.mark.quick
def test_a_module_that_is_deleted_from_a_setuptools_package_goes(newest, copy_of):
    user, _ = copy_of(newest)
    user.write("lib/setup.py", "import setuptools; setuptools.setup(name='near', packages=['near'])")
    user.write("lib/near/__init__.py", "")
    gone = user.write("lib/near/gone.py", "")
    user("create", "--with", "./lib", "--no-verify")
    gone.unlink()
    assert "local-package-changed" in user("install", "--no-verify", "--json").codes()
    assert user.python("import near, os; print(os.listdir(near.__path__[0]))") == "['__init__.py']"
    assert not list(user.project.glob("lib/*build*"))


def test_the_classic_recipe_passes_on_the_cpu(classic):
    assert (classic.created.steps, classic.created.pins["cuda"]) == (ON_THE_CPU, "11.2")


def test_the_classic_recipe_says_which_gpus_it_leaves(classic):
    assert "6.0 to 8.9" in classic.created.finding("assumed-gpus")["message"]


def test_condas_libraries_do_not_break_the_systems_programs(classic):
    assert classic("run", "--", "git", "--version").out.startswith("git version")


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((["--gpu", "Tesla K80", "--driver", "470.82"], "2.11.1", K80), id="k80"),
        pytest.param((["--tf", "1.15"], "1.15.5", PASCAL), id="1.15"),
        pytest.param((["--source", "conda"], "2.14.0", PASCAL), id="conda"),
    ],
)
def other(request, from_wheel):
    """A user who has `created` another recipe, which should be of `release` and suit `machine`."""
    arguments, release, machine = request.param
    user = from_wheel(release)
    user.created, user.release, user.machine = user("create", "tf-gpu", *arguments, "--json"), release, machine
    yield user
    user("remove")


def test_another_recipe_passes_on_the_cpu(other):
    assert (other.created.pins["tensorflow"], other.created.steps) == (other.release, ON_THE_CPU)


def test_another_recipe_lists_a_simulated_gpu_and_fails_on_it(other, driver):
    steps = other("verify", "--json", env=driver | other.machine, status=1).steps
    assert (steps["devices"], steps["convolution"]) == ("passed", "failed")


def test_the_repositorys_own_locks_install(from_wheel):
    user = from_wheel("own-locks")
    assert user("install", "turing-old-driver", "--json", cwd=ROOT).steps == ON_THE_CPU
    user("remove", "turing-old-driver", cwd=ROOT)


def test_a_bundle_in_a_network_namespace_with_no_route(classic, from_wheel, tmp_path):
    isolated = ["unshare", "--map-root-user", "--net"]
    assert sh(*isolated, "cat", "/proc/net/route").splitlines()[1:] == []
    classic("bundle", "-o", tmp_path / "bundle.zip")
    user = from_wheel("isolated")
    del user.variables["ENVBUILDER_CACHE"]
    assert user("install", "--bundle", tmp_path / "bundle.zip", "--json", wrapper=isolated).steps == ON_THE_CPU
    for folder in (tmp_path, user.store):
        shutil.rmtree(folder)
