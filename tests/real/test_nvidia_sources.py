"""Our numbers and calls against NVIDIA's own headers and stub libraries, from conda-forge."""

import ctypes
import re
from pathlib import Path

import pytest

from envbuilder.diagnosis.signatures import signatures
from envbuilder.machine import probe
from envbuilder.machine.statuses import Cuda, Nvml
from tests.support import simulator
from tests.support.real import conda_programs
from tests.support.user import User, clean_variables

pytestmark = [pytest.mark.real, pytest.mark.quick]


@pytest.fixture(scope="module")
def toolkit(tmp_path_factory):
    packages = ("cuda-cudart-dev_linux-64", "cuda-driver-dev_linux-64", "cuda-nvml-dev", "cuda-version=12.9")
    return conda_programs(tmp_path_factory.mktemp("toolkit") / "prefix", *packages) / "targets/x86_64-linux"


@pytest.fixture(scope="module")
def constants(toolkit):
    text = "".join((toolkit / "include" / name).read_text() for name in ("cuda.h", "nvml.h"))
    return {name: int(number) for name, number in re.findall(r"(?m)^\s+([A-Z_\d]+)\s*=\s*(\d+)\b", text)}


def test_our_numbers_are_the_headers(constants):
    ours = {f"CUDA_ERROR_{status.name}": status for status in Cuda}
    ours |= {f"NVML_ERROR_{status.name}": status for status in Nvml}
    ours |= {f"CU_DEVICE_ATTRIBUTE_{name}": number for name, number in probe.ATTRIBUTES.items()}
    assert ours == {name: constants[name] for name in ours}


def test_the_errors_that_signatures_name_exist(constants):
    named = {name for item in signatures() for name in re.findall(r"CUDA_ERROR_\w+", " ".join(item.phrases))}
    unknown = {name for name in named if not any(known.startswith(name) for known in constants)}
    assert unknown == {"CUDA_ERROR_INSUFFICIENT_DRIVER"}  # TensorFlow's logs have it; cuda.h leaves it out


def test_the_real_libraries_export_what_we_call_and_simulate(toolkit):
    called = set(re.findall(r'"(cu[A-Z]\w+)"', Path(probe.__file__).read_text()))
    simulated = set(re.findall(r"(?m)^\w[\w *]*?\b((?:cu|nvml)[A-Z]\w+)\(", simulator.SOURCE.read_text()))
    stubs = [ctypes.CDLL(str(toolkit / "lib/stubs" / name)) for name in ("libcuda.so", "libnvidia-ml.so")]
    assert len(called) == 8 and called < simulated
    assert [name for name in simulated if not any(hasattr(stub, name) for stub in stubs)] == []


def test_nvidias_own_stub_is_named(toolkit, driver, tmp_path):
    (tmp_path / "first").mkdir()
    (tmp_path / "first/libcuda.so.1").write_bytes((toolkit / "lib/stubs/libcuda.so").read_bytes())
    path = {"LD_LIBRARY_PATH": f"{tmp_path / 'first'}:{driver['LD_LIBRARY_PATH']}"}
    result = User(tmp_path, clean_variables() | simulator.AMPERE | path)("detect", "--json", status=1)
    assert result.codes() == ["libcuda-shadowed"] and "error 34" in result.json["findings"][0]["evidence"][0]


def test_nvidias_stubs_alone_are_no_gpu(toolkit, tmp_path):
    """As in a build container, which has the toolkit's stubs on its library path and no driver."""
    if probe.read_system()["devices"]:
        pytest.skip("this machine has an NVIDIA GPU")
    (tmp_path / "stubs").mkdir()
    for name in ("libcuda.so", "libnvidia-ml.so"):
        (tmp_path / "stubs" / f"{name}.1").symlink_to(toolkit / "lib/stubs" / name)
    user = User(tmp_path, clean_variables() | {"LD_LIBRARY_PATH": str(tmp_path / "stubs")})
    assert user("detect", "--json").codes() == ["no-gpu"]
