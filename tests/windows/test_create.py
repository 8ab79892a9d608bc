"""create, run and cmd's activation on Windows."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import simulator
from tests.support.properties import awkward_text, share_of_examples
from tests.support.real import sh
from tests.support.shells import SHOW_VARIABLES, script_that_sets
from tests.support.wine import AWKWARD, COMPILER, DEEP_HEADER, GTX_1650, windows_path

pytestmark = pytest.mark.windows


@pytest.fixture(scope="module")
def system_toolkit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toolkit")
    (folder / "cudart64_110.dll").write_text("a system toolkit's, which must lose")
    return windows_path(folder)


@pytest.fixture(scope="module")
def under_run(small, system_toolkit):
    """The variables of a program that has loaded CUDA's runtime, with a broken one on the user's PATH."""
    code = f"import ctypes; ctypes.CDLL('cudart64_110.dll'); {SHOW_VARIABLES}"
    return json.loads(small.python(code, env={"WINEPATH": system_toolkit}))


@pytest.fixture(scope="module")
def in_cmd(small, wine, tmp_path_factory):
    """cmd's variables after conda's activation, and after its deactivation."""
    scripts = {phase: small.build / f"etc/conda/{phase}.d/envbuilder.bat" for phase in ("activate", "deactivate")}
    before = small.variables | {"XLA_FLAGS": "--mine"}
    shown = wine.variables_after_each(scripts.values(), before, tmp_path_factory.mktemp("cmd"))
    return dict(zip(scripts, shown, strict=True))


@pytest.mark.quick
def test_the_last_release_for_windows_is_created(small):
    assert small.created.pins == {"tensorflow": "2.10.1", "python": "3.10", "cuda": "11.2", "cudnn": "8.1.0.77"}


@pytest.mark.quick
def test_a_path_beyond_260_characters_is_installed(small):
    assert (small.build / "Lib/site-packages" / DEEP_HEADER).exists()


@pytest.mark.quick
def test_our_libraries_come_before_a_system_toolkits(small, under_run, system_toolkit):
    folders = under_run["PATH"].split(";")
    assert folders.index(windows_path(small.build / "Library/bin")) < folders.index(system_toolkit)


@pytest.mark.quick
def test_run_sets_the_variables(small, under_run):
    assert (under_run["AWKWARD"], under_run["TF_FORCE_GPU_ALLOW_GROWTH"]) == (AWKWARD, "true")
    assert under_run["XLA_FLAGS"] == f"--xla_gpu_cuda_data_dir='Z:{small.build}/.envbuilder/cuda'"


def test_python_started_directly_has_the_variables_and_the_libraries(small, under_run):
    code = f"import ctypes; ctypes.CDLL('cudart64_110.dll'); {SHOW_VARIABLES}"
    direct = json.loads(sh("wine", small.build / "python.exe", "-c", code, env=small.variables, input=""))
    names = ("AWKWARD", "XLA_FLAGS", "CONDA_PREFIX")
    assert [direct[name] for name in names] == [under_run[name] for name in names]
    assert windows_path(small.build / "Library/bin") in direct["PATH"].split(";")


@pytest.mark.quick
def test_the_programs_status_is_the_commands(small):
    assert small("run", "--", "python", "-c", "raise SystemExit(42)", status=None).status == 42


@pytest.mark.quick
def test_cmds_activation_agrees_with_run(in_cmd, under_run):
    active = in_cmd["activate"]
    assert (active["XLA_FLAGS"], active["AWKWARD"]) == ("--mine " + under_run["XLA_FLAGS"], AWKWARD)


@pytest.mark.quick
def test_cmds_deactivation_undoes_it(in_cmd):
    after = in_cmd["deactivate"]
    assert (after["XLA_FLAGS"], "AWKWARD" in after, "TF_FORCE_GPU_ALLOW_GROWTH" in after) == ("--mine", False, False)


# Wine's cmd does not read a caret and an empty line as a line break, so that part of the quoting is not shown here.
@share_of_examples(0.25)
@given(texts=st.lists(awkward_text(without="\n").filter(str.isascii), min_size=10, max_size=10))
def test_cmd_reads_an_activation_scripts_values_back(wine, tmp_path_factory, texts):
    (script, names), folder = script_that_sets(texts, "bat"), tmp_path_factory.mktemp("cmd")
    (folder / "values.bat").write_text(script, newline="\r\n")
    (variables,) = wine.variables_after_each([folder / "values.bat"], wine.variables, folder)
    assert [variables.get(name) for name in names] == texts


@pytest.fixture(scope="module")
def real(wine):
    """A user who has `created` PyPI's Windows TensorFlow. CUDA's libraries are stand-ins, and there is no GPU."""
    index = {name: value for name, value in os.environ.items() if name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX")}
    user = wine.user("real", index | {"CONDA_CHANNEL_ALIAS": wine.registry.url, "SIM_GPUS": ""})
    user.created = user("create", "--gpu", "GTX 1650", "--driver", "27.21.14.6172", "--json")
    return user


def test_real_tensorflow_computes_on_the_cpu(real):
    steps = real.created.steps
    assert [steps[name] for name in ("import", "libraries", "convolution", "elementwise")] == ["passed"] * 4


def test_real_tensorflow_lists_a_simulated_gpu_and_fails_on_it(real):
    steps = real("verify", "--json", env=GTX_1650, status=1).steps
    assert (steps["devices"], steps["convolution"]) == ("passed", "failed"), real.tree(
        next(real.store.glob("envs/*/logs"))
    )


@pytest.fixture
def with_a_stray_nvcuda(real):
    stray = simulator.build(real.builds()[0], ["nvcuda.dll"], COMPILER, ["-DSTRAY=100"]) / "nvcuda.dll"
    yield real
    stray.unlink()


def test_verify_sees_no_device_behind_a_stray_nvcuda(with_a_stray_nvcuda):
    assert with_a_stray_nvcuda("verify", "--json", env=GTX_1650, status=1).causes[0] == "no-device-visible"


def test_doctor_names_a_stray_nvcuda_beside_real_tensorflow(with_a_stray_nvcuda):
    result = with_a_stray_nvcuda("doctor", "--env", "tf-gpu", "--json", env=GTX_1650, status=1)
    assert result.codes()[0] == "libcuda-shadowed"
