"""The driver that accepts work is strict where NVIDIA's own tools and headers say that a real one is."""

import re
import subprocess
import sys

import pytest

from tests.support import accepting
from tests.support.real import sh

pytestmark = pytest.mark.real

KERNEL = ".version {version}\n.target sm_{target}\n.address_size 64\n.visible .entry nothing() {{ ret; }}\n"
# For a CUDA release, the versions of its compiler's wheel and of its runtime's.
RELEASES = {
    11080: ("-cu11==11.8.89", "-cu11==11.8.89"),
    12000: ("-cu12==12.0.140", "-cu12==12.0.146"),
    12010: ("-cu12==12.1.105", "-cu12==12.1.105"),
    12020: ("-cu12==12.2.140", "-cu12==12.2.140"),
    12040: ("-cu12==12.4.131", "-cu12==12.4.127"),
    12050: ("-cu12==12.5.82", "-cu12==12.5.82"),
    12080: ("-cu12==12.8.93", "-cu12==12.8.90"),
    13000: ("==13.0.88", "==13.0.96"),
}
NO_BINARY_FOR_GPU = 209


def ask(folder, capability, cuda, code, *arguments):
    """What Python code prints, with the driver of this machine as `driver`."""
    start = "import ctypes, sys; driver = ctypes.CDLL('libcuda.so.1'); out = ctypes.byref(ctypes.c_void_p())"
    machine = {"SIM_GPUS": f"GPU:{capability}:1024", "SIM_CUDA": str(cuda)}
    return sh(sys.executable, "-c", f"{start}\n{code}", *arguments, env=accepting.variables(folder, (12, 0)) | machine)


def loading_errors(folder, capability, cuda, paths):
    code = "for path in sys.argv[1:]: print(driver.cuModuleLoadData(out, open(path, 'rb').read()))"
    return list(map(int, ask(folder, capability, cuda, code, *paths).split()))


def written(folder, version, target):
    path = folder / f"{version}-{target}.ptx"
    path.write_text(KERNEL.format(version=version, target=target))
    return path


def compiles(ptxas, path, target):
    command = [ptxas, f"-arch=sm_{target}", path, "-o", path.with_suffix(".cubin")]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.mark.quick
@pytest.mark.parametrize(
    ("target", "capability", "error"),
    [
        ("80", "8.6", 0),
        ("86", "8.0", NO_BINARY_FOR_GPU),
        ("80", "9.0", NO_BINARY_FOR_GPU),
        ("90a", "9.0", 0),
        ("100", "10.3", 0),
        ("100a", "10.3", NO_BINARY_FOR_GPU),
        ("100", "12.0", NO_BINARY_FOR_GPU),
    ],
)
def test_a_real_cubin_loads_only_on_its_own_kind_of_gpu(accepting_driver, tmp_path, target, capability, error):
    ptx = written(tmp_path, "8.8", target)
    assert compiles(accepting_driver / accepting.PTXAS, ptx, target)
    assert loading_errors(accepting_driver, capability, 13000, [ptx.with_suffix(".cubin")]) == [error]


@pytest.mark.quick
@pytest.mark.parametrize("capability", ["7.5", "9.0", "10.3", "12.0"])
def test_ptx_loads_where_real_ptxas_compiles_it(accepting_driver, tmp_path, capability):
    paths = [written(tmp_path, "8.8", target) for target in ("60", "80", "90", "90a", "100", "100a", "100f", "120")]
    # The driver compiles for the GPU's own architecture, with all its features.
    own = capability.replace(".", "") + ("a" if capability != "7.5" else "")
    expected = [compiles(accepting_driver / accepting.PTXAS, path, own) for path in paths]
    assert [not error for error in loading_errors(accepting_driver, capability, 12090, paths)] == expected
    assert set(expected) == {True, False}


@pytest.mark.quick
@pytest.mark.parametrize(("cuda", "is_there"), [(11080, "False"), (12000, "True")])
def test_a_function_that_is_newer_than_the_driver_is_missing(accepting_driver, cuda, is_there):
    assert ask(accepting_driver, "8.0", cuda, "print(hasattr(driver, 'cuLibraryLoadData'))").strip() == is_there


@pytest.mark.parametrize("cuda", RELEASES)
def test_a_driver_reads_the_ptx_versions_that_the_ptxas_of_its_release_reads(accepting_driver, tmp_path, cuda):
    nvidia = accepting.unpack_wheels(tmp_path / "wheels", f"nvidia-cuda-nvcc{RELEASES[cuda][0]}")
    versions = ["7.8", *(f"8.{minor}" for minor in range(9)), "9.0", "9.1"]
    paths = [written(tmp_path, version, "80") for version in versions]
    expected = [compiles(next(nvidia.rglob("ptxas")), path, "80") for path in paths]
    assert [not error for error in loading_errors(accepting_driver, "8.0", cuda, paths)] == expected


@pytest.mark.parametrize("cuda", RELEASES)
def test_a_driver_knows_the_attributes_in_the_header_of_its_release(accepting_driver, tmp_path, cuda):
    nvidia = accepting.unpack_wheels(tmp_path / "wheels", f"nvidia-cuda-runtime{RELEASES[cuda][1]}")
    header = next(nvidia.rglob("cuda.h")).read_text()
    last = max(map(int, re.findall(r"CU_DEVICE_ATTRIBUTE_\w+\s*=\s*(\d+)", header)))
    code = f"print(*(driver.cuDeviceGetAttribute(out, number, 0) for number in ({last}, {last + 1})))"
    assert ask(accepting_driver, "8.0", cuda, code).split() == ["0", "1"]
