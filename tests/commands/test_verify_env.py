"""`verify --env`, and with it the probes of PyTorch and JAX, alone and together, on stand-ins in a venv."""

import shutil

import pytest

from tests.support import working
from tests.support.files import write_files
from tests.support.simulator import AMPERE, SMALL_BESIDE_LARGE, TWO_GPUS, WRONG_ON_AMPERE

STEPS = ["import", "libraries", "devices", "convolution", "elementwise", "training", "allocation"]


def detail_of(result, step):
    return next(each["detail"] for each in result.json["steps"] if each["name"] == step)


@pytest.fixture
def venv(user):
    return user.home / "their env"


@pytest.fixture
def verify(user, venv, driver):
    """A function that verifies a venv with these frameworks, on an RTX 3060 unless `env` has other GPUs."""

    def verify(*frameworks, env=None, status=0, options=()):
        if not venv.exists():
            working.venv_with(venv, *frameworks)
        variables = driver | AMPERE | working.VARIABLES | (env or {})
        return user("verify", "--env", venv, "--json", *options, env=variables, status=status)

    return verify


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_framework_is_verified_on_each_gpu_and_fails_on_wrong_numbers(verify, framework):
    result = verify(framework, env=TWO_GPUS | WRONG_ON_AMPERE, status=1)
    assert list(result.steps) == STEPS and not result.json["gpu_verified"]
    assert [name for name, status in result.steps.items() if status == "failed"] == ["convolution"]
    assert detail_of(result, "convolution").startswith("GPU:0: the convolution differs")
    assert detail_of(result, "allocation") == "matches NumPy on GPU:0, GPU:1"


def test_all_three_pass_alone_and_in_both_orders_and_nothing_is_written(verify, venv):
    working.venv_with(venv, "tensorflow", "torch", "jax")
    before = {path: path.lstat().st_mtime_ns for path in venv.rglob("*")}
    result = verify(env={"PYTHONDONTWRITEBYTECODE": ""})
    assert result.json["gpu_verified"] and result.steps["jax:convolution"] == "passed"
    assert detail_of(result, "together").startswith("TensorFlow, then PyTorch, then JAX")
    assert detail_of(result, "reversed").startswith("JAX, then PyTorch, then TensorFlow")
    assert {path: path.lstat().st_mtime_ns for path in venv.rglob("*")} == before


def test_a_crash_in_one_process_is_reported_with_its_order(verify):
    result = verify("tensorflow", "torch", env={"STAND_IN_TORCH": "clash"}, status=1)
    said = "with TensorFlow, then PyTorch, at PyTorch's training: Python was killed by SIGABRT"
    assert (detail_of(result, "together"), result.steps["reversed"]) == (said, "passed")
    assert result.codes("error")[0] == "frameworks-clash" and not result.json["gpu_verified"]


@pytest.mark.slow
def test_one_frameworks_failure_spares_the_others_and_leaves_the_gpu_unverified(verify):
    result = verify("torch", "jax", env={"STAND_IN_TORCH": "cpu"}, status=1)
    assert "CPU-only build" in detail_of(result, "torch:import") and not result.json["gpu_verified"]
    assert [result.steps[name] for name in ("jax:convolution", "together")] == ["passed", "skipped"]


def list_as_installed(site, *releases):
    write_files(site, {f"{release}.dist-info/METADATA": "" for release in releases})


@pytest.mark.parametrize(
    ("releases", "title"),
    [
        (["tensorflow-2.12.0", "jax-0.4.13"], "JAX 0.4.13"),
        pytest.param(["tensorflow-2.20.0", "jax-0.6.2", "jaxlib-0.6.2"], "JAX 0.6.2", marks=pytest.mark.slow),
        pytest.param(["tensorflow-2.20.0", "torch-2.10.0+cpu"], "PyTorch 2.10.0", marks=pytest.mark.slow),
    ],
)
def test_a_framework_that_is_not_there_for_the_gpu_is_passed_over(verify, venv, releases, title):
    site = working.venv_with(venv, "tensorflow")
    list_as_installed(site, *releases)
    write_files(site, {f"{releases[1].partition('-')[0]}/__init__.py": "raise ImportError"})
    result = verify()
    assert result.json["gpu_verified"] and result.finding("framework-passed-over")["message"].startswith(title)


@pytest.mark.slow
def test_a_torch_for_cpus_by_itself_fails_on_a_gpu(verify, venv):
    list_as_installed(working.venv_with(venv, "torch"), "torch-2.10.0+cpu")
    assert "CPU-only build" in detail_of(verify(env={"STAND_IN_TORCH": "cpu"}, status=1), "import")


@pytest.mark.slow
def test_a_jaxlib_from_before_the_plugins_has_cuda(verify, venv):
    site = working.venv_with(venv, "jax")
    (site / "jax_cuda12_plugin/_versions.py").unlink()
    write_files(site, {"jaxlib/cuda/_linalg.so": ""})
    result = verify(env={"SIM_GPUS": ""}, options=["--allow-no-gpu"])
    assert detail_of(result, "import").endswith("built with CUDA") and result.steps["convolution"] == "passed"


@pytest.mark.slow
def test_a_jax_that_is_older_than_the_checks_is_told_so(verify, venv):
    with (working.venv_with(venv, "jax") / "jax/__init__.py").open("a") as module:
        module.write("__version__ = '0.3.25'\n")
    assert "older than the checks cover" in detail_of(verify(status=1), "import")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"JAX_PLATFORMS": "cpu"}, "JAX_PLATFORMS is set to cpu"),
        ({"STAND_IN_PLUGIN_ERROR": "Outdated cuBLAS"}, "RuntimeError: Outdated cuBLAS"),
    ],
)
def test_jax_on_the_cpu_of_a_machine_with_a_gpu_fails_with_the_cause(verify, variables, cause):
    assert detail_of(verify("jax", env=variables, status=1), "devices") == f"JAX fell back to the CPU: {cause}"


@pytest.mark.slow
@pytest.mark.parametrize(("gpus", "status", "exit_code"), [(AMPERE["SIM_GPUS"], "failed", 1), ("", "passed", 0)])
def test_jax_without_its_plugin_fails_only_where_there_is_a_gpu(verify, venv, gpus, status, exit_code):
    shutil.rmtree(working.venv_with(venv, "jax") / "jax_cuda12_plugin")
    result = verify(env={"SIM_GPUS": gpus}, options=["--allow-no-gpu"], status=exit_code)
    assert result.steps["import"] == status and not result.json["gpu_verified"]


def test_without_a_gpu_nothing_runs_unless_that_is_allowed(verify):
    result = verify("torch", "jax", env={"SIM_GPUS": ""}, status=3)
    assert set(result.steps.values()) == {"skipped"} and "reversed" in result.steps


@pytest.mark.slow
def test_only_tensorflow_passes_over_a_small_gpu(verify):
    assert detail_of(verify("torch", env=SMALL_BESIDE_LARGE), "convolution") == "matches NumPy on GPU:0, GPU:1"


@pytest.mark.slow
@pytest.mark.parametrize(("is_inside", "status"), [(True, "passed"), (False, "warning")])
def test_a_library_from_outside_is_a_warning(verify, venv, tmp_path, is_inside, status):
    site = working.venv_with(venv, "torch")
    library = (site if is_inside else tmp_path) / "libcublas.so.12"
    library.write_bytes(working.library_with_version("cublas", "12.1.3", tmp_path))
    result = verify(env={"STAND_IN_OPENS": str(library)})
    assert result.steps["libraries"] == status
    assert ("cublas 12.1.3" if is_inside else str(library)) in detail_of(result, "libraries")


@pytest.mark.slow
def test_one_of_our_builds_is_held_to_its_lock_and_gets_no_proof(verified, driver):
    proofs = list(verified.prefix().glob(".envbuilder/proofs/*"))
    result = verified("verify", "--env", verified.prefix() / "bin/python", "--json", env=driver | TWO_GPUS)
    assert result.json["gpu_verified"] and detail_of(result, "libraries").startswith("10 loaded")
    assert list(verified.prefix().glob(".envbuilder/proofs/*")) == proofs


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--env", ""], "is empty"),
        (["--env", "./nowhere"], "no Python environment"),
        (["--env", "./venv", "tf-gpu"], "give one"),
        (["--env", "./venv", "--via", "env"], "this machine only"),
        (["--env", "./venv"], "no TensorFlow, PyTorch or JAX"),
    ],
)
def test_what_cannot_be_verified_is_refused(cli, tmp_path, arguments, said):
    write_files(working.venv_with(tmp_path / "venv"), {"torch/notes.txt": "a mere folder"})
    assert said in " ".join(cli("verify", *arguments, status=2).err.split())


def test_an_environment_without_numpy_is_told_so(cli, tmp_path):
    (working.venv_with(tmp_path / "venv", "torch") / "numpy").unlink()
    assert "has no NumPy" in " ".join(cli("verify", "--env", "./venv", status=2).err.split())
