"""doctor on an environment that is not ours, holding a release that the catalogue has never seen."""

import os
import sys
import venv

import pytest

from envbuilder.diagnosis import checks
from envbuilder.model.findings import finding
from tests.support import simulator
from tests.support.binaries import elf, fatbin, tensorflow_files
from tests.support.registry import PYTHON
from tests.support.simulator import AMPERE, PASCAL
from tests.support.user import User, clean_variables

NAMES = "cudart.so.12 cublas.so.12 cufft.so.11 curand.so.10 cusolver.so.11 cusparse.so.12 cudnn.so.9"
NAMES += " cudnn_graph.so.9 cudnn_ops.so.9 cudnn_cnn.so.9"


class ImportedRequirements:
    def __init__(self, folder, driver):
        self.prefix = folder / "venv"
        venv.create(self.prefix, symlinks=True)
        self.site = self.prefix / "lib" / f"python{PYTHON}" / "site-packages"
        self.libraries = self.site / "nvidia" / "all" / "lib"
        content = tensorflow_files() | {
            f"nvidia/all/lib/lib{name}": elf({".nv_fatbin": fatbin([75, 80])}) for name in NAMES.split()
        }
        for name, data in (
            content | {"nvidia/cuda_nvcc/nvvm/libdevice/libdevice.10.bc": b"", "nvidia/cuda_nvcc/bin/ptxas": b""}
        ).items():
            (self.site / name).parent.mkdir(parents=True, exist_ok=True)
            (self.site / name).write_bytes(data)
        self.add("tensorflow", "2.40.0", "numpy<3")
        self.add("nvidia_cudnn_cu12", "9.50.0.1")
        self.driver = driver["LD_LIBRARY_PATH"]
        variables = {
            "LD_LIBRARY_PATH": f"{self.driver}:{self.libraries}",
            "XLA_FLAGS": f"--xla_gpu_cuda_data_dir={self.site}/nvidia/cuda_nvcc",
        }
        self.user = User(folder, clean_variables() | variables | AMPERE | {"VIRTUAL_ENV": str(self.prefix)})

    def add(self, name, version, requires="six"):
        (self.site / f"{name}-{version}.dist-info").mkdir()
        (self.site / f"{name}-{version}.dist-info" / "METADATA").write_text(
            f"Name: {name}\nVersion: {version}\nRequires-Dist: {requires}\n"
        )

    def doctor(self, status=1, **env):
        return self.user("doctor", "--json", env=env, status=status)


@pytest.fixture
def foreign(tmp_path, driver):
    return ImportedRequirements(tmp_path, driver)


def test_a_sound_environment_gets_no_finding_and_is_not_changed(foreign, tmp_path):
    before = sorted(tmp_path.rglob("*"))
    result = foreign.doctor(status=0)
    assert result.codes() == [] and f"libcudnn.so.9: {foreign.libraries}/libcudnn.so.9" in result.json["details"]
    assert sorted(tmp_path.rglob("*")) == before


def test_code_is_read_from_the_installed_files(foreign):
    result = foreign.doctor(**PASCAL)
    assert result.codes()[0] == "cudnn-gpu-too-old" and "libcudnn_ops.so.9" in result.json["findings"][0]["evidence"][1]
    assert result.json["findings"][-1]["fix"] == "envbuilder create tf-gpu"


def test_libraries_that_are_unreached_missing_or_of_another_version(foreign):
    assert (
        f"export LD_LIBRARY_PATH={foreign.libraries}"
        in foreign.doctor(LD_LIBRARY_PATH=foreign.driver).json["findings"][0]["fix"]
    )
    (foreign.libraries / "libcudnn.so.9").rename(foreign.libraries / "libcudnn.so.8")
    assert "wants libcudnn.so.9, and the installed cuDNN has libcudnn.so.8" in foreign.doctor().out
    (foreign.libraries / "libcudnn.so.8").unlink()
    assert foreign.doctor().codes("error") == ["library-missing"]


def test_packages(foreign):
    foreign.add("numpy", "3.1")
    assert foreign.doctor().codes("error") == ["dependency-out-of-range"]
    foreign.add("tensorflow_cpu", "2.40.0")
    (foreign.prefix / "conda-meta").mkdir()
    (foreign.prefix / "conda-meta" / "cudatoolkit-11.8.0-h0.json").touch()
    assert {"packages-overlap", "cuda-from-two-sources"} <= set(foreign.doctor().codes())


def test_a_failing_import_is_diagnosed(foreign):
    (foreign.site / "tensorflow" / "__init__.py").write_text(
        'raise ImportError("libstdc++.so.6: version `GLIBCXX_3.4.29\' not found")'
    )
    assert foreign.doctor().json["findings"][0]["cause"] == "system-library"


def test_the_machines_side(foreign, tmp_path):
    stubs = simulator.build(tmp_path / "stubs", ["libcuda.so.1"], options=["-DSTRAY=34"])
    shadowed = foreign.doctor(LD_LIBRARY_PATH=f"{stubs}:{foreign.user.variables['LD_LIBRARY_PATH']}")
    assert shadowed.codes() == ["libcuda-shadowed"] and str(stubs) in shadowed.json["findings"][0]["fix"]
    assert foreign.doctor(CUDA_VISIBLE_DEVICES="").codes("error") == ["gpu-hidden"]
    busy = foreign.doctor(SIM_GPUS="GeForce MX450:7.5:2048", SIM_USER=f"{os.getpid()}:1900", SIM_WDDM="1")
    assert busy.codes() == ["gpu-memory-held", "gpu-memory-small", "display-watchdog"]
    assert f"(process {os.getpid()}): 1900 MiB" in busy.json["findings"][0]["message"]


def test_xlas_tools(foreign, tmp_path):
    (tmp_path / "cuda" / "bin").mkdir(parents=True)
    (tmp_path / "cuda" / "bin" / "ptxas").write_text("#!/bin/sh\necho sm_75\n")
    (tmp_path / "cuda" / "bin" / "ptxas").chmod(0o755)
    assert foreign.doctor(status=0, XLA_FLAGS=f"--xla_gpu_cuda_data_dir={tmp_path}/cuda").codes("warning") == [
        "libdevice-missing",
        "foreign-ptxas",
    ]


def test_a_damaged_file_does_not_stop_the_other_checks(foreign):
    (foreign.site / "tensorflow" / "libtensorflow_cc.so.2").write_bytes(elf({})[:70])
    foreign.add("tensorflow_cpu", "2.40.0")
    assert {"packages-overlap", "check-crashed"} <= set(foreign.doctor().codes())


def test_what_a_check_found_before_it_crashed_is_kept():
    def flaky(_):
        yield finding("no-gpu", "note", "first")
        raise RuntimeError

    assert [item.code for item in checks.guarded(flaky, None)] == ["no-gpu", "check-crashed"]


def test_drift_from_our_own_lock(installed):
    prefix = installed.python("import sys; print(sys.prefix)")
    subprocess_command = [sys.executable, "-m", "uv", "pip", "install", "-q", "--python", prefix, "pandas", "numpy<2"]
    installed("run", "--", *subprocess_command, env={"UV_DEFAULT_INDEX": installed.variables["PIP_INDEX_URL"]})
    drift = next(
        f
        for f in installed("doctor", "--env", "tf-gpu", "--json", status=1).json["findings"]
        if f["code"] == "lock-drift"
    )
    assert "numpy 2.2.0 was replaced by 1.26.4; pandas 2.0 was added" in drift["message"]
    installed("doctor", "--env", "nowhere", status=2)
