"""The modules are sound, and our rules agree with the strict driver and with NVIDIA's own compiler."""

import subprocess

import pytest

from envbuilder.machine import drivers, live
from envbuilder.model.versions import show
from tests.support import accepting
from tools.hardware import kernel, loading, modules, regenerate

CAPABILITIES = [(3, 0), (3, 5), (3, 7), (5, 0), (5, 2), (6, 0), (6, 1), (7, 0), (7, 5), (8, 0), (8, 6), (8, 9)]
CAPABILITIES += [(9, 0), (10, 0), (10, 3), (10, 7), (11, 0), (12, 0), (12, 1)]


def names_for(capability, cuda, kind):
    return [module.name for module in modules.modules_for(capability, cuda) if module.kind == kind]


def test_every_target_has_a_cubin():
    assert sorted(names_for((9, 0), (13, 0), "SASS")) == sorted(f"sm_{target} cubin" for target in kernel.TARGETS)


def test_no_driver_is_offered_a_format_that_is_newer_than_itself():
    assert names_for((7, 5), (10, 2), "SASS") == names_for((7, 5), (11, 8), "fat binaries") == []
    assert "sm_90a cubin" not in names_for((9, 0), (11, 8), "SASS")
    abi_versions = {module.image[8] for module in modules.modules_for((9, 0), (12, 6)) if module.kind == "SASS"}
    assert abi_versions == {7}


def test_the_ptx_versions_straddle_the_drivers_limit_with_a_target_that_each_can_name():
    assert names_for((8, 9), (11, 8), "PTX versions") == [
        "sm_86 in PTX 7.7",
        "sm_89 in PTX 7.8",
        "sm_89 in PTX 8.0",
        "sm_89 in PTX 8.1",
    ]


def test_the_scanner_reads_a_fat_binarys_ptx_and_not_its_label():
    (mislabelled,) = [module for module in modules.modules_for((9, 0), (13, 0)) if "labelled" in module.name]
    assert (mislabelled.code.sass, mislabelled.code.ptx) == (("80",), ("90a",))


@pytest.fixture(scope="module")
def strict_driver(tmp_path_factory):
    return accepting.build(tmp_path_factory.mktemp("accepting"))


def releases_for(capability):
    """The CUDA releases whose drivers serve such a GPU, from the first that the strict driver knows."""
    generation = drivers.generation(capability)
    return [
        release
        for release in drivers.cuda_releases("linux")
        if release.version >= (10, 0)
        and generation.first_driver <= release.first_driver.parts[0] <= (generation.last_driver or 999)
    ]


def disagreements(simulate, strict_driver, capabilities, release):
    """Part 2's failures over the strict driver, on a machine with these GPUs. No launch can pass there."""
    gpus = ";".join(f"GPU {show(capability)}:{show(capability)}:8192" for capability in capabilities)
    cuda = str(accepting.version_number(release.version))
    simulate({"SIM_GPUS": gpus, "SIM_DRIVER": release.first_driver.text, "SIM_CUDA": cuda}, driver=strict_driver)
    part = loading.examine(live.detect(), seconds=60)
    assert [(gpu["answered"], gpu["computed"]) for gpu in part.facts["gpus"]] == [(True, False)] * len(capabilities)
    return [check for check in part.checks if check.status == "failed" and not check.name.endswith("launch")]


@pytest.mark.real
@pytest.mark.quick
@pytest.mark.parametrize("capability", CAPABILITIES, ids=show)
def test_the_strict_driver_agrees_on_each_gpu_with_its_last_driver(simulate, strict_driver, capability):
    assert disagreements(simulate, strict_driver, [capability], releases_for(capability)[-1]) == []


@pytest.mark.real
@pytest.mark.parametrize("capability", CAPABILITIES, ids=show)
def test_the_strict_driver_agrees_on_each_gpu_with_every_driver(simulate, strict_driver, capability):
    for release in releases_for(capability):
        assert disagreements(simulate, strict_driver, [capability], release) == [], release


@pytest.mark.real
@pytest.mark.parametrize(
    ("wheel", "ptxas", "cuda", "gpus"),
    [
        ("nvidia-cuda-nvcc-cu11==11.8.89", "cuda_nvcc/bin/ptxas", (11, 8), "35 37 52 61 75 86 89 90"),
        ("nvidia-cuda-nvcc-cu12==12.9.86", "cuda_nvcc/bin/ptxas", (12, 9), "50 70 80 90a 100a 103a 120a 121a"),
        ("nvidia-cuda-nvcc==13.0.88", "cu13/bin/ptxas", (13, 0), "75 89 90a 100a 103a 110a 120a 121a"),
    ],
)
def test_ptxas_compiles_just_the_ptx_that_should_load(tmp_path, wheel, ptxas, cuda, gpus):
    """A driver's compiler is the ptxas of its CUDA version, aimed at exactly its GPU."""
    program = accepting.unpack_wheels(tmp_path, wheel) / ptxas
    predicted, compiled = set(), set()
    for gpu in gpus.split():
        capability = divmod(int(gpu.rstrip("a")), 10)
        for module in modules.modules_for(capability, cuda):
            if module.kind.startswith("PTX"):
                (tmp_path / "kernel.ptx").write_bytes(module.image)
                done = subprocess.run([program, f"-arch=sm_{gpu}", "kernel.ptx"], cwd=tmp_path, capture_output=True)
                if done.returncode == 0:
                    compiled.add((gpu, module.name))
                if modules.should_load(module.code, capability, cuda):
                    predicted.add((gpu, module.name))
    assert predicted and compiled == predicted


@pytest.mark.real
def test_the_committed_binaries_are_what_the_script_makes_in_any_folder(tmp_path):
    regenerate.regenerate(tmp_path / "made")
    made = {path.name: path.read_bytes() for path in (tmp_path / "made").iterdir()}
    assert made == {path.name: path.read_bytes() for path in modules.BINARIES.iterdir()}
