"""check FILE: the PyTorch and the JAX that pip or conda would install."""

from pathlib import Path

import pytest

from envbuilder.model.versions import numbers
from tests.support.files import write_files

INDEX = "https://example.org/pytorch/whl"
PASCAL = ("--gpu", "GTX 1080 Ti", "--driver", "580.65", "--os", "linux")
HOPPER = ("--gpu", "H100", "--driver", "580.65", "--os", "linux")


@pytest.fixture
def check(cli):
    def call(text, *options, name="r.txt"):
        write_files(Path(), {name: text})
        return cli("check", name, *(options or HOPPER), "--json", status=None)

    return call


@pytest.fixture
def newest_torch(catalog):
    return max((build.version for build in catalog.of("torch").builds if not build.variant), key=numbers)


@pytest.mark.parametrize("text", ["torch", "timm", "torchvision"])
def test_an_open_range_gives_the_newest_torch_which_an_old_gpu_cannot_run(check, newest_torch, text):
    result = check(text, *PASCAL)
    assert (result.pins["torch"], result.pins["tensorflow"], result.status) == (newest_torch, None, 1)


@pytest.mark.parametrize(
    ("text", "version"),
    [
        ("torch<2.8", "2.7.1"),
        ("torch==2.3.1+cu118", "2.3.1+cu118"),
        ("torch\ntorchvision==0.22.1", "2.7.1"),
        (f"--index-url {INDEX}/cu126\ntorch", "2.14.1+cu126"),
        (f"--extra-index-url {INDEX}/cu118\ntorch==2.1.0", "2.1.0+cu118"),
        (f"{INDEX}/cu118/torch-2.1.0%2Bcu118-cp310-cp310-linux_x86_64.whl", "2.1.0+cu118"),
    ],
)
def test_the_torch_that_pip_would_take(check, text, version):
    result = check(text, *PASCAL)
    assert (result.pins["torch"], result.codes("error")) == (version, [])


def test_pip_takes_pypis_newer_release_beside_an_extra_index(check, newest_torch):
    assert check(f"--extra-index-url {INDEX}/cu118\ntorch").pins["torch"] == newest_torch


def test_python_holds_torch_back(check):
    assert check("torch", *HOPPER, "--python", "3.8").pins["torch"] == "2.4.1"


@pytest.mark.parametrize("text", ["jax", "flax", "jax==0.6.2\njaxlib==0.6.2", f"-i {INDEX}/cpu\ntorch"])
def test_a_build_for_cpus_is_broken(check, text):
    assert check(text).codes("error") == ["cpu-only-build"]


def test_jaxs_extra_brings_a_cudnn_that_an_old_gpu_cannot_run_unless_it_is_held_back(check):
    assert check("jax[cuda12]", *PASCAL).codes("error") == ["cudnn-gpu-too-old"]
    assert check("jax[cuda12]\nnvidia-cudnn-cu12<9.11", *PASCAL).codes("error") == []


def test_a_bare_jax_beside_tensorflow_is_only_noted_unless_it_is_asked_about(check):
    text = "tensorflow[and-cuda]==2.20.0\njax"
    assert "framework-passed-over" in check(text).codes("note")
    assert check(text, *HOPPER, "--framework", "jax").codes("error") == ["cpu-only-build"]


def test_jax_gives_way_to_the_cuda_that_torch_pins(check):
    pins = check("torch==2.7.1\njax[cuda12]").pins
    assert (pins["jax"], pins["cuda"], pins["cudnn"]) == ("0.5.3", "12.6", "9.5.1.17")


def test_the_newest_of_each_bring_two_cudas(check):
    assert "frameworks-conflict" in check("tensorflow[and-cuda]\ntorch").codes("error")


@pytest.mark.parametrize(
    ("packages", "version", "cuda"),
    [
        ("pytorch=1.7.0, cudatoolkit=11.0", "1.7.0", "11.0"),
        ("pytorch, pytorch-cuda=11.8", "2.5.1", "11.8"),
        ("pytorch=2.1.2, cpuonly", "2.1.2+cpu", None),
    ],
)
def test_condas_pytorch(check, packages, version, cuda):
    pins = check(f"channels: [pytorch]\ndependencies: [{packages}]", name="e.yml").pins
    assert (pins["torch"], pins["cuda"]) == (version, cuda)


def test_a_constraint_installs_no_framework(check):
    write_files(Path(), {"c.txt": "torch==2.0.1"})
    assert "torch" not in check("tensorflow==2.20.0\n-c c.txt").pins
