"""Real TensorFlow from PyPI and conda-forge. Only the GPU is simulated, and it must never pass for real."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from envbuilder.environment import activation
from envbuilder.frameworks.tensorflow import probe
from envbuilder.registry.settings import load_settings
from envbuilder.system.templates import render
from envbuilder.verify.runner import read_report
from tests.support import simulator
from tests.support.real import conda_programs, installed_from, sh, uv
from tests.support.simulator import H100, K80, PASCAL
from tests.support.user import ROOT

pytestmark = pytest.mark.real

ON_THE_CPU = dict.fromkeys(probe.STEPS, "passed") | {"devices": "skipped"}
LOCKS = "locks/tf-gpu"
RELEASE_1_COMMIT = "542e6a7"


@pytest.fixture(scope="module")
def newest(from_wheel):
    user = from_wheel("newest")
    user.created = user("create", "tf-gpu", "--json")
    yield user
    user("remove")


@pytest.fixture(scope="module")
def classic(from_wheel):
    user = from_wheel("classic")
    user.created = user("create", "tf-gpu", "--tf", "2.10", "--json")
    user("export")
    yield user
    user("remove")


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    prefix = conda_programs(tmp_path_factory.mktemp("tools") / "prefix", "conda", "micromamba", "actionlint")
    yield prefix / "bin"
    shutil.rmtree(prefix.parent)


@pytest.fixture
def copy_of(from_wheel, request):
    """Another install of a user's locks, to break."""
    user = from_wheel(request.node.name.replace("[", "-").strip("]"))

    def make(original):
        shutil.copytree(original.project, user.project, dirs_exist_ok=True)
        return user, Path(user("install", "--no-verify", "--json").json["prefix"]).resolve()

    yield make
    user("remove")


@pytest.mark.quick
def test_the_main_job(newest, catalog):
    result = newest.created
    assert result.json["pins"]["tensorflow"] == catalog.builds[0].version
    assert (result.steps, result.json["gpu_verified"]) == (ON_THE_CPU, False)
    again = newest("create", "tf-gpu")
    assert "is up to date" in again.out and "GPU not verified" in again.out.splitlines()[-2]
    newest("create", "--require-gpu", status=3)
    newest("verify", status=3)


@pytest.mark.quick
def test_a_simulated_gpu_is_listed_and_fails_the_convolution(newest, copy_of, driver):
    user, _ = copy_of(newest)
    result = user("verify", "--json", env=driver | H100 | {"SIM_GPUS": ";".join([H100["SIM_GPUS"]] * 2)}, status=1)
    assert [result.steps[name] for name in ("libraries", "devices", "convolution")] == ["passed", "passed", "failed"]
    assert not result.json["gpu_verified"] and result.codes("error")[-1] == "step-failed"


@pytest.mark.quick
def test_the_probe_catches_real_tensorflow_falling_back_or_going_wrong(newest):
    code = f"""
import runpy, tensorflow as tf
probe, real = runpy.run_path({probe.__file__!r}), tf.nn.conv2d
for device, factor in (("/device:GPU:0", 1), ("/device:CPU:0", 1.01), ("/device:CPU:0", float("nan"))):
    tf.nn.conv2d = lambda *arguments: real(*arguments) * factor
    try:
        probe["convolution"](tf, device)
    except probe["Failure"] as failure:
        print(failure)
"""
    fallback, wrong, nan = newest.python(code).splitlines()
    assert "ran on" in fallback and "differs" in wrong and "NaN" in nan


@pytest.mark.parametrize(
    ("change", "machine", "code"),
    [
        (["uninstall", "nvidia-cudnn-cu12"], H100, "library-missing"),
        (["install", "--no-deps", "tensorflow-cpu"], H100, "packages-overlap"),
        (["install", "--no-deps", "--upgrade", "nvidia-cudnn-cu12"], PASCAL, "cudnn-gpu-too-old"),
    ],
    ids=["no-cudnn", "cpu-over-it", "newest-cudnn"],
)
def test_doctor_names_real_damage(newest, copy_of, driver, change, machine, code):
    user, prefix = copy_of(newest)
    uv("pip", *change, "--python", prefix)
    result = user("doctor", "--env", prefix, "--json", env=driver | machine, status=1)
    assert result.codes()[0] == code and "lock-drift" in result.codes()
    assert result.json["findings"][-1]["fix"].startswith("envbuilder create tf-gpu --rebuild")
    if code == "library-missing":
        assert user("verify", "--allow-no-gpu", "--json", status=1).codes()[0] == code


def test_doctor_on_a_sound_environment_a_stub_and_numpy_2(classic, copy_of, driver, tmp_path):
    user, prefix = copy_of(classic)
    assert user("doctor", "--env", "tf-gpu", "--json", env=driver | PASCAL).codes("error", "warning") == []
    stubs = simulator.build(tmp_path / "stubs", ["libcuda.so.1"], options=["-DSTRAY=34"])
    shadowed = PASCAL | {"LD_LIBRARY_PATH": f"{stubs}:{driver['LD_LIBRARY_PATH']}"}
    assert user("doctor", "--env", "tf-gpu", "--json", env=shadowed, status=1).codes()[0] == "libcuda-shadowed"
    uv("pip", "install", "--python", prefix, "numpy>=2")
    assert user("doctor", "--env", "tf-gpu", "--json", status=1).codes()[:2] == [
        "dependency-out-of-range",
        "log-numpy-abi",
    ]


def test_the_scanner_agrees_with_cuobjdump_in_little_memory(newest, tmp_path):
    uv("pip", "install", "--quiet", "--target", tmp_path, "nvidia-cuda-cuobjdump")
    (archive,) = Path(newest.variables["ENVBUILDER_CACHE"]).glob(
        f"**/files/*/tensorflow-{newest.created.json['pins']['tensorflow']}-*.whl"
    )
    measured = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); print(resource.getrusage(-1).ru_maxrss)"
    *report, peak = sh(
        sys.executable, "-c", measured, *newest.command, "catalog", "scan", "--json", archive
    ).splitlines()
    assert int(peak) < 300_000
    site = next(Path(newest.created.json["prefix"]).glob("lib/python3.??/site-packages"))
    binaries = [binary for binary in json.loads("".join(report))["binaries"] if binary["fatbin"]]
    for name in ("cudnn/lib/libcudnn_ops.so.9", "cublas/lib/libcublas.so.12"):
        binaries.append(
            newest("catalog", "scan", "--json", site / "nvidia" / name).json["binaries"][0] | {"path": f"nvidia/{name}"}
        )
    for binary in binaries:
        for kind, option in (("sass", "--list-elf"), ("ptx", "--list-ptx")):
            listing = sh(next(tmp_path.rglob("bin/cuobjdump")), option, site / binary["path"])
            assert binary["fatbin"][kind] == Counter(re.findall(r"\.sm_(\w+)\.(?:cubin|ptx)", listing)), binary["path"]
    assert len(binaries) > 3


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


def test_classic(classic):
    assert (classic.created.steps, classic.created.json["pins"]["cuda"]) == (ON_THE_CPU, "11.2")
    assert "6.0 to 8.9" in classic.created.out
    classic("run", "--", "git", "--version")


@pytest.mark.parametrize(
    ("arguments", "version"),
    [
        (["--gpu", "Tesla K80", "--driver", "470.82"], "2.11.1"),
        (["--tf", "1.15"], "1.15.5"),
        (["--source", "conda"], "2.14.0"),
    ],
    ids=["k80", "1.15", "conda"],
)
def test_other_recipes(from_wheel, driver, arguments, version):
    user = from_wheel(version)
    result = user("create", "tf-gpu", *arguments, "--json")
    assert (result.json["pins"]["tensorflow"], result.steps) == (version, ON_THE_CPU)
    simulated = user("verify", "--json", env=driver | (K80 if "--gpu" in arguments else PASCAL), status=1)
    assert (simulated.steps["devices"], simulated.steps["convolution"]) == ("passed", "failed")
    user("remove")


def test_the_repositorys_own_locks_install(from_wheel):
    user = from_wheel("own-locks")
    assert user("install", "turing-old-driver", "--json", cwd=ROOT).steps == ON_THE_CPU
    user("remove", "turing-old-driver", cwd=ROOT)


def test_a_home_that_release_1_made(from_wheel, tmp_path):
    if subprocess.run(["git", "cat-file", "-e", RELEASE_1_COMMIT], cwd=ROOT, check=False).returncode:
        pytest.skip("this clone does not go back to release 1")
    user = from_wheel("upgrading")
    del user.variables["ENVBUILDER_CACHE"]  # the other tests' cache must outlive this `clean`
    current, user.command = user.command, [installed_from(f"git+{ROOT.as_uri()}@{RELEASE_1_COMMIT}", tmp_path / "venv")]
    user("create", "tf-gpu", "--tf", "2.10")
    project, prefix, user.command = user.tree(), user.prefix(), current
    assert [(row["status"], row["findings"]) for row in user.environments()] == [("verified", [])]
    user("lock", "--check")
    assert user("install", "--json").json["changed"] is False
    assert user("run", "--", "true").err == ""
    assert user("verify", "--allow-no-gpu", "--json").steps == ON_THE_CPU
    user("clean")
    assert user.python("import tensorflow as tf; print(tf.__version__)") == "2.10.1"
    assert (user.tree(), user.prefix()) == (project, prefix)
    user("remove")


def test_from_a_git_url_through_stock_conda_lock(from_wheel, tmp_path, tools):
    user = from_wheel("git")
    user.command = [installed_from(f"git+{ROOT.as_uri()}", tmp_path / "venv")]
    user.variables["PATH"] = f"{tools}:{os.environ['PATH']}"
    assert user("create", "tf-gpu", "--tf", "2.10", "--solver", "conda-lock", "--json").steps == ON_THE_CPU
    user("remove")


def passes_the_probe(activate, prefix, **options):
    names = "cudart.so.11.0 cublas.so.11 cufft.so.10 curand.so.10 cusolver.so.11 cusparse.so.11 cudnn.so.8"
    request = {"libraries": [[name.partition(".")[0], f"lib{name}", None] for name in names.split()], "gpus": []}
    script = f'{activate}; [ "$(command -v python)" = "$0/bin/python" ]; exec python "$@" 2>&1'
    output = sh("bash", "-ec", script, prefix, probe.__file__, json.dumps(request), **options)
    return {step.name: step.status for step in read_report(0, output, False, True, 1).steps} == ON_THE_CPU or output


@pytest.mark.parametrize(
    "way", ["conda activate", "conda-lock install", "micromamba create", "conda env create", "explicit and pip"]
)
def test_stock_tools(classic, tools, tmp_path, way):
    prefix, exported = tmp_path / "prefix", classic.project / "export" / "tf-gpu"
    packages = tools.parent.parent / "packages"
    options = {
        "cwd": classic.project,
        "env": os.environ
        | {"CONDA_PKGS_DIRS": str(packages), "MAMBA_ROOT_PREFIX": str(tmp_path), "CONDA_REGISTER_ENVS": "false"},
    }
    if bundle := load_settings().conda.ca_bundle:  # micromamba would use the one that it came with
        options["env"]["MAMBA_SSL_VERIFY"] = bundle
    if way == "conda activate":
        prefix = Path(classic.created.json["prefix"])
    elif way == "conda-lock install":
        sh(
            sys.executable,
            "-m",
            "conda_lock",
            "install",
            "--conda",
            tools / "micromamba",
            "-p",
            prefix,
            f"{LOCKS}/conda-lock.yml",
            **options,
        )
    elif way == "micromamba create":
        sh(tools / "micromamba", "create", "-y", "-p", prefix, "-f", f"{LOCKS}/conda-lock.yml", **options)
    elif way == "conda env create":
        sh(tools / "conda", "env", "create", "-p", prefix, "-f", f"{LOCKS}/environment.yml", **options)
    else:
        sh(tools / "conda", "create", "-y", "-p", prefix, "--file", exported / "explicit.txt", **options)
        sh(
            prefix / "bin/python",
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--require-hashes",
            "-r",
            exported / "requirements.txt",
        )
    if not way.startswith(("conda activate", "conda env")):
        sh("sh", exported / "link-cuda.sh", prefix)
    assert passes_the_probe(f'eval "$({tools}/conda shell.bash hook)"; conda activate "$0"', prefix, **options) is True
    shutil.rmtree(tmp_path)


def test_a_bundle_in_a_network_namespace_with_no_route(classic, from_wheel, tmp_path):
    isolated = ["unshare", "--map-root-user", "--net"]
    assert sh(*isolated, "cat", "/proc/net/route").splitlines()[1:] == []
    classic("bundle", "-o", tmp_path / "bundle.zip")
    user = from_wheel("isolated")
    del user.variables["ENVBUILDER_CACHE"]
    assert user("install", "--bundle", tmp_path / "bundle.zip", "--json", wrapper=isolated).steps == ON_THE_CPU
    for folder in (tmp_path, user.store):
        shutil.rmtree(folder)


def test_a_generated_project_with_its_workflow_and_kernel(from_wheel, tools, tmp_path):
    user = from_wheel("a project")
    user.variables |= {
        "JUPYTER_DATA_DIR": str(tmp_path),
        "PATH": f"{Path(user.command[0]).parent}:{os.environ['PATH']}",
    }
    user("init", "--tf", "2.10", "--github", "--kernel")
    sh(tools / "actionlint", ".github/workflows/envbuilder.yml", cwd=user.project)
    assert "tf-gpu is ready" in sh("make", "env", "check", cwd=user.project, env=user.variables)
    (kernel,) = (tmp_path / "kernels").iterdir()
    client = f"""
from jupyter_client.manager import run_kernel
with run_kernel(kernel_name={kernel.name!r}, startup_timeout=120) as kernel:
    kernel.execute_interactive("import os, tensorflow as tf; print(tf.__version__, os.environ['TF_FORCE_GPU_ALLOW_GROWTH'])")
"""
    python = Path(user("list", "--json").json["environments"][0]["prefix"], "bin", "python")
    bare = {"JUPYTER_DATA_DIR": str(tmp_path), "HOME": str(tmp_path), "PATH": os.defpath}
    assert (
        "2.10.1 true"
        in subprocess.run([python, "-c", client], env=bare, capture_output=True, text=True, check=True).stdout
    )
    user("remove")
    assert not kernel.exists()


def test_powershell_and_fish_activation(tmp_path):
    """With their Linux builds, since PowerShell does not start under Wine."""
    shells = conda_programs(tmp_path / "shells", "powershell", "fish") / "bin"
    prefix, awkward = tmp_path / "it's a $prefix", "a 'b' \u2019 \"c\" $HOME `id` $(id) \\ ;\nsecond line"
    (prefix / ".envbuilder" / "cuda").mkdir(parents=True)
    changes = activation.variable_changes(prefix, {"AWKWARD": awkward})
    start = {"HOME": str(tmp_path), "PATH": os.defpath, "XLA_FLAGS": "--mine", "LD_LIBRARY_PATH": "/a:/b"}
    start |= {
        "DOTNET_ROOT": str(shells.parent / "lib" / "dotnet"),
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "LANG": "C.UTF-8",
    }
    expected, names = activation.activated(prefix, {"AWKWARD": awkward}, start), [change.name for change in changes]
    (tmp_path / "show.py").write_text(f"import json, os; print(json.dumps([os.environ.get(name) for name in {names}]))")
    for kind, command, source in (("ps1", "pwsh", "."), ("fish", "fish", "source")):
        for phase in ("activate", "deactivate"):
            script = render(f"activation.{kind}", phase=phase, changes=changes, names=names)
            (tmp_path / f"{phase}.{kind}").write_text(script, encoding="utf-8")
        line = "; ".join(f"{source} ./{phase}.{kind}; {sys.executable} show.py" for phase in ("activate", "deactivate"))
        active, after = map(json.loads, sh(shells / command, "-c", line, env=start, cwd=tmp_path).splitlines())
        assert (active, after) == ([expected[name] for name in names], [start.get(name) for name in names])
    shutil.rmtree(tmp_path)
