"""Builds from PyTorch's index are locked and installed. A local index of the same layout stands in for it."""

import pytest
import yaml

from tests.support.registry import PYTHON
from tests.support.scenarios import scenario
from tests.support.user import ENVIRONMENT_FILE, LOCK, MANIFEST

ABI = "cp" + PYTHON.replace(".", "")
LINUX, WINDOWS = f"{ABI}-{ABI}-manylinux_2_28_x86_64", f"{ABI}-{ABI}-win_amd64"
CUDNN = "nvidia-cudnn-cu12==9.10.2.21; sys_platform == 'linux'"
ON_PASCAL = ("--framework", "torch", "--torch", "2.14+cu126", "--gpu", "GTX 1080 Ti", "--driver", "580.65")
ON_WINDOWS = ("--framework", "torch", "--os", "windows", "--gpu", "GTX 1060", "--driver", "580.88")
slow = pytest.mark.slow


def locked_pip(user):
    return {each["name"]: each for each in yaml.safe_load(user.read(LOCK))["package"] if each["manager"] == "pip"}


@scenario
def offered(project, registry):
    """Both indexes have torch 2.14.1. PyTorch's has no torchaudio, and copies of other packages."""
    for variant in ("cu126", "cpu"):
        needs = ["six", CUDNN] if variant == "cu126" else ["six"]
        for tag in (LINUX, WINDOWS):
            registry.add_to_bucket(variant, "torch", f"2.14.1+{variant}", needs, tag=tag, has_hash=tag == LINUX)
            registry.add_to_bucket(variant, "torchvision", f"0.29.0+{variant}", ["torch==2.14.1"], tag=tag)
        registry.add_to_bucket(variant, "torch", "2.0.1")  # from the bucket's top, which every variant's page lists
        for name in ("six", "numpy"):
            registry.add_to_bucket(variant, name, "99.0")
    registry.add_wheel("torch", "2.14.1", ["nvidia-cudnn-cu13"])
    registry.add_wheel("torchvision", "0.29.1", ["torch>=2.14"])
    registry.add_wheel("torchaudio", "2.11.1", ["torch>=2.11"])
    registry.add_wheel("wants-vision", "1.0", ["torchvision"])
    registry.add_wheel("wants-audio", "1.0", ["torchaudio"])
    return project


def from_its_index(user):
    return {name: each["version"] for name, each in locked_pip(user).items() if "/whl/" in each["url"]}


def test_an_old_gpu_gets_a_variant_and_all_else_from_pypi(offered):
    assert offered.create(*ON_PASCAL, "--with", "wants-vision").pins["torch"] == "2.14.1+cu126"
    assert from_its_index(offered) == {"torch": "2.14.1+cu126", "torchvision": "0.29.0+cu126"}
    assert offered.python("import torch; print(torch.__version__)") == "2.14.1+cu126"
    assert locked_pip(offered)["nvidia-cudnn-cu12"]["version"] == "9.10.2.21"


@slow
def test_windows_gets_a_variant_by_default(offered):
    offered("lock", *ON_WINDOWS, "--with", "torchvision")
    torch = locked_pip(offered)["torch"]
    assert torch["url"].endswith(f"/whl/cu126/torch-2.14.1%2Bcu126-{WINDOWS}.whl")
    assert f"torch @ {torch['url']}" in offered.read(ENVIRONMENT_FILE)
    assert from_its_index(offered).keys() == {"torch", "torchvision"}
    offered("bundle")  # which downloads each file and checks its hash
    offered("export")


@slow
def test_a_cpu_torch_beside_tensorflow_brings_no_cuda_of_its_own(offered):
    created = offered.create("--framework", "tensorflow", "--torch", "cpu")
    assert created.pins["tensorflow"] and from_its_index(offered) == {"torch": "2.14.1+cpu"}
    assert offered.can_import("torch") and "nvidia-cudnn-cu13" not in locked_pip(offered)


@slow
def test_a_library_that_the_variant_lacks_is_never_taken_from_pypi(offered):
    assert "torchaudio" in offered("lock", *ON_PASCAL, "--with", "wants-audio", status=1).said


@slow
def test_a_portable_lock_names_no_host_and_installs_from_a_mirror(offered, registry):
    offered("lock", *ON_PASCAL, "--portable")
    assert registry.url not in offered.read(LOCK) + offered.read(ENVIRONMENT_FILE)
    offered.install()
    assert offered.can_import("torch")


@slow
def test_the_manifest_can_name_the_mirror(offered, registry):
    offered.append(MANIFEST, f'[indexes]\npytorch = "{registry.url}/whl"\n')
    offered("lock", *ON_PASCAL, env={"ENVBUILDER_INDEX_PYTORCH": ""})
    assert from_its_index(offered) == {"torch": "2.14.1+cu126"}


@slow
def test_files_without_a_day_do_not_stop_as_of(offered, catalog):
    offered("lock", *ON_PASCAL, "--with", "torchvision", "--as-of", catalog.date)
    assert from_its_index(offered).keys() == {"torch", "torchvision"}


@slow
def test_later_changes_keep_the_variant(offered):
    offered("lock", *ON_PASCAL, "--with", "torchvision")
    before = from_its_index(offered)
    offered("add", "pandas")
    offered("lock", "--upgrade")
    offered("outdated", status=None)
    assert from_its_index(offered) == before


@slow
def test_a_mirror_without_the_build_is_named(offered, registry):
    registry.bucket = {key: file for key, file in registry.bucket.items() if file[0] != "torch"}
    refused = offered("lock", *ON_PASCAL, "--json", status=1)
    assert refused.code == "not-in-index" and "pytorch/cu126" in refused.json["error"]
