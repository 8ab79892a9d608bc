"""Locking PyTorch and JAX: as named, as brought by other packages, and beside TensorFlow."""

import pytest

from tests.support.choosing import lock_with, locked_versions
from tests.support.frameworks import newest, offer_jax, offer_tensorflow, offer_torch
from tests.support.packages import NEWEST_RELEASE
from tests.support.scenarios import scenario
from tests.support.user import LOCK, MANIFEST

H100 = ("--gpu", "H100", "--driver", "580.65.06", "--os", "linux")
TORCH, JAX = newest("torch"), newest("jax")
CPU_LOCK = "locks/tf-gpu/cpu-linux-64/conda-lock.yml"
slow = pytest.mark.slow


@scenario
def offered(registry):
    offer_tensorflow(registry, "2.20.0")
    offer_torch(registry, TORCH, "2.10.0", "2.8.0")
    registry.add_wheel("nvidia-cublas-cu12", "12.8.5.5")  # the last for the CUDA that PyTorch 2.10 has
    offer_jax(registry, JAX, "0.6.2")
    registry.add_wheel("wants-torch", "1.0", ["torch"])
    registry.add_wheel("wants-jax", "1.0", ["jax"])
    registry.add_wheel("wants-torch-2-8", "1.0", ["torch==2.8.0"])
    for version, requires in (("0.23.0", ["torch==2.8.0"]), ("0.25.0", ["torch==2.10.0"]), ("0.29.2", [])):
        registry.add_wheel("torchvision", version, requires)
    for version in ("2.10.0", "2.11.0"):
        registry.add_wheel("torchaudio", version)


@pytest.fixture
def lock(offered, user):
    return lambda *packages, options=(), status=0: lock_with(
        user, *packages, options=options, machine=H100, status=status
    )


def frameworks_of(result):
    return tuple(result.pins.get(name) for name in ("tensorflow", "torch", "jax"))


def cuda_wheels_in(result):
    return {name for name in result.versions if name.startswith("nvidia-cudnn")}


def test_a_project_that_names_only_pytorch_gets_no_tensorflow(lock, user):
    locked = lock(options=["--framework", "torch"])
    assert frameworks_of(locked) == (None, TORCH, None) and "tensorflow" not in locked.versions
    assert 'frameworks = ["torch"]' in user.read(MANIFEST) and "version = 2" in user.read(MANIFEST)
    assert "envbuilder.format: '2'" in user.read(LOCK)


def test_pytorch_and_a_bare_jax_join_tensorflow_on_one_cuda(lock):
    locked = lock("torch", "jax", "torchaudio")
    assert frameworks_of(locked) == ("2.20.0", "2.10.0", JAX)
    assert cuda_wheels_in(locked) == {"nvidia-cudnn-cu12"} and "jax-cuda12-plugin" in locked.versions
    assert locked.versions["torchaudio"] == "2.10.0"  # the later one names no torch, and needs CUDA 13


def test_a_framework_that_a_package_brings_is_chosen_for_the_gpu_and_stays(lock, user):
    locked = lock("wants-torch")
    assert frameworks_of(locked) == ("2.20.0", "2.10.0", None)
    assert "wants-torch needs PyTorch" in locked.finding("framework-added")["message"]
    assert user("add", "pandas", "--json").json["changes"] == ["+ pandas 2.0"]


@slow
def test_dropping_that_package_drops_the_framework_and_keeps_tensorflow(lock, user):
    lock("wants-torch")
    assert frameworks_of(user("drop", "wants-torch", "--json")) == ("2.20.0", None, None)


@slow
@pytest.mark.parametrize("package", ["wants-torch-2-8", "torchvision==0.23.0", "torch==2.8.0"])
@pytest.mark.parametrize(("options", "tensorflow"), [((), "2.20.0"), (("--framework", "torch"), None)])
def test_a_package_chooses_the_release_of_pytorch(lock, package, options, tensorflow):
    assert frameworks_of(lock(package, options=options)) == (tensorflow, "2.8.0", None)


@slow
def test_a_package_chooses_the_release_of_jax_beside_tensorflow(lock, registry):
    registry.add_wheel("model", "1.0", ["jax<0.7"])
    locked = lock("model")
    assert frameworks_of(locked) == (NEWEST_RELEASE, None, "0.6.2")
    assert "model needs JAX<0.7" in locked.finding("package-holds-back")["message"]


@slow
def test_a_dependency_on_a_wheel_of_cuda_12_chooses_that_cuda(lock, registry):
    registry.add_wheel("boosting", "1.0", ["nvidia-nccl-cu12"])
    locked = lock("boosting", options=["--framework", "torch"])
    assert (locked.pins["torch"], cuda_wheels_in(locked)) == ("2.10.0", {"nvidia-cudnn-cu12"})
    assert "boosting needs CUDA 12" in locked.finding("package-holds-back")["message"]


@slow
def test_an_extra_of_jax_chooses_its_plugin(lock):
    assert lock("jax[cuda12]", options=["--framework", "jax"]).pins["cuda"].startswith("12.")


@slow
def test_a_jax_that_cannot_have_the_gpu_is_locked_with_a_warning(offered, user):
    locked = lock_with(user, "wants-jax", options=["--tf", "2.11"])
    assert frameworks_of(locked) == ("2.11.1", None, None) and "jax" in locked.versions
    assert locked.finding("framework-on-cpu")["severity"] == "warning"


@slow
def test_the_jax_that_tensorflow_itself_depends_on_adds_nothing(lock, registry):
    registry.replace_wheel("tensorflow", NEWEST_RELEASE, ["jax"])
    locked = lock()
    assert frameworks_of(locked) == (NEWEST_RELEASE, None, None) and "framework-on-cpu" not in locked.codes()


@slow
def test_a_pytorch_that_fits_no_tensorflow_is_refused_with_the_pair_and_nothing_is_written(lock, user, registry):
    offer_tensorflow(registry, "2.15.1")
    refused = lock("wants-torch", options=["--tf", "2.15.1", "--python", "3.11"], status=1)
    error = refused.finding("frameworks-conflict")
    assert error["message"].startswith("wants-torch needs PyTorch; TensorFlow==2.15.1 and PyTorch cannot share")
    assert "--torch cpu" in error["fix"] and user.tree() == {}


@slow
def test_jax_can_be_kept_on_the_cpu(lock):
    locked = lock("wants-jax", options=["--jax", "cpu"])
    assert "jax" in locked.versions and not any("plugin" in name for name in locked.versions)


@slow
def test_an_old_jax_on_the_cpu_gets_its_jaxlib(lock, registry):
    registry.add_wheel("jax", "0.4.13", ["jaxlib==0.4.13; extra == 'cpu'"])
    registry.add_wheel("jaxlib", "0.4.13")
    assert lock("six", options=["--jax", "0.4.13+cpu"]).versions["jaxlib"] == "0.4.13"


@slow
def test_an_overridden_pin_is_recorded_in_the_lock(lock, user):
    locked = lock("torch", options=["--tf", "2.22.1"])
    assert locked.versions["nvidia-nccl-cu12"] == "2.27.5"
    assert "TensorFlow 2.22.1 asks for nvidia-nccl-cu12" in " ".join(user.read(LOCK).split())
    assert "framework-pin-overridden" in user("check", LOCK, *H100, "--json").codes("warning")


@slow
def test_a_version_adds_a_framework_and_a_list_replaces_them(lock, user):
    lock(options=["--tf", ">=2.20"])
    assert frameworks_of(user("lock", "--torch", "2.8", "--json")) == ("2.20.0", "2.8.0", None)
    assert frameworks_of(user("lock", "--framework", "torch", "--json")) == (None, "2.8.0", None)
    assert "tensorflow" not in user.read(MANIFEST) and "tensorflow" not in locked_versions(user)


@slow
def test_the_default_framework_stays_when_another_is_given_a_version(lock, user):
    lock()
    assert frameworks_of(user("lock", "--jax", "0.6", "--json")) == (NEWEST_RELEASE, None, "0.6.2")


@slow
def test_upgrading_one_framework_lets_only_that_go(lock, user):
    lock(options=["--torch", "2.8", "--jax", "0.6"])
    user.replace(MANIFEST, '"2.8"', '">=2.8"')
    user.replace(MANIFEST, '"0.6"', '">=0.6"')
    assert frameworks_of(user("lock", "--json")) == (None, "2.8.0", "0.6.2")
    assert frameworks_of(user("lock", "--upgrade", "jax", "--json")) == (None, "2.8.0", JAX)


@slow
def test_outdated_names_the_framework_that_holds_another_back(lock, user):
    lock("torch")
    packages = {each["name"]: each for each in user("outdated", "--json").json["packages"]}
    assert (packages["torch"]["held_by"]["holders"], packages["tensorflow"]["held_by"]["holders"]) == (
        ["tensorflow"],
        ["torch"],
    )


@slow
def test_a_conda_package_takes_the_pytorch_of_the_stack(lock, registry):
    registry.add_conda("trainer", "1.0", "noarch", ["pytorch >=2"])
    locked = lock("conda:trainer", options=["--framework", "torch"])
    assert locked.versions["torch"] == TORCH and "pytorch" not in locked.versions


@slow
def test_a_mac_gets_the_pytorch_whose_wheels_need_a_later_macos_than_uv_assumes(user, registry):
    registry.add_conda("python", "3.13.1", "osx-arm64")
    registry.add_conda("pip", "25.0", "osx-arm64", ["python"])
    registry.add_wheel("torch", TORCH, tag="py3-none-macosx_14_0_arm64")
    assert user("lock", "--gpu", "none", "--os", "macos", "--framework", "torch", "--json").pins["torch"] == TORCH


@slow
def test_a_named_jax_that_the_lock_has_outside_its_stack_stays_if_no_stack_can_have_it(offered, user):
    """Release 1 wrote such locks. Here an explicit wish for the CPU makes one, and is then taken out."""
    before = lock_with(user, "jax", options=["--tf", "2.11", "--jax", "cpu"]).versions["jax"]
    user.replace(MANIFEST, 'jax = "cpu"\n', "")
    added = user("add", "pandas", "--json")
    assert locked_versions(user)["jax"] == before and added.finding("framework-on-cpu")["severity"] == "warning"
    assert "framework-on-cpu" in user("lock", "--upgrade", "--json").codes("warning")


@slow
@pytest.mark.parametrize("pyproject", [None, '[project]\nname = "mine"\nversion = "1"\ndependencies = ["pandas"]\n'])
def test_init_with_a_version_of_pytorch_asks_for_no_tensorflow(user, pyproject):
    if pyproject:
        user.write("pyproject.toml", pyproject)
    user("init", *H100, "--torch", "2.10")
    assert frameworks_of(user("plan", "--json")) == (None, "2.10.0", None)


@slow
def test_a_pytorch_outside_the_stack_is_paired_too(offered, user, registry):
    registry.add_wheel("tensorflow-cpu", NEWEST_RELEASE)
    registry.add_wheel("speech", "1.0", ["torch==2.10.0", "torchaudio"])
    user("lock", "--gpu", "none", "--os", "linux", "--with", "speech")
    assert "torchaudio-2.10.0-" in user.read(CPU_LOCK)


@slow
def test_a_cpu_target_gets_jax_without_its_extra_for_cuda_and_check_finds_its_lock_sound(offered, user, registry):
    registry.replace_wheel("jax", JAX, [f"jaxlib=={JAX}", f"jax-cuda12-plugin=={JAX}; extra == 'cuda12'"])
    user("lock", "--gpu", "none", "--os", "linux", "--framework", "torch", "--with", "jax[cuda12]")
    assert "jax-cuda12-plugin" not in user.read(CPU_LOCK)
    checked = user("check", CPU_LOCK, "--gpu", "none", "--os", "linux", "--json")
    assert checked.json["verdict"] == "ok" and checked.pins["jax"].startswith(JAX)
