"""Real nvidia-ml-py and ctypes over the simulated driver."""

import os

import pytest

from envbuilder.machine import live, probe
from envbuilder.machine.model import Gpu
from tests.support.processes import processes_with, wait_until
from tests.support.simulator import AMPERE, K80, PASCAL, TWO_GPUS


def test_the_driver_is_read(detect):
    found = detect(TWO_GPUS).json
    assert (found["os"], found["driver"], found["max_cuda"], found["findings"]) == ("linux", "550.54.14", "12.4", [])


def test_every_gpu_is_read(detect):
    gpus = [(gpu["name"], gpu["compute_capability"], gpu["memory_mib"]) for gpu in detect(TWO_GPUS).json["gpus"]]
    assert gpus == [("NVIDIA GeForce RTX 3060", "8.6", 12288), ("Tesla T4", "7.5", 15360)]


@pytest.mark.parametrize(
    ("fault", "code", "cause"),
    [
        ("mismatch", "driver-library-mismatch", "driver-mismatch"),
        ("not-loaded", "driver-not-loaded", "no-driver"),
        ("no-device", "gpu-unseen-by-cuda", "no-device-visible"),
        ("stub", "libcuda-shadowed", "no-device-visible"),
        ("unknown", "driver-start-failed", "hardware-or-driver-state"),
        ("lost", "gpu-lost", "hardware-or-driver-state"),
        ("crash", "driver-crashed", "hardware-or-driver-state"),
        ("cuda-crash", "driver-crashed", "hardware-or-driver-state"),
    ],
)
def test_each_fault_has_its_own_finding_with_a_fix(detect, fault, code, cause):
    (found,) = detect(TWO_GPUS | {"SIM_FAULT": fault}, status=1).findings
    assert (found["code"], found["cause"], found["severity"]) == (code, cause, "error")
    assert found["fix"]


@pytest.mark.parametrize(
    ("refusal", "code", "fix"),
    [
        ({"SIM_CUDA_INIT": "802"}, "driver-start-failed", "nvidia-fabricmanager"),
        ({"SIM_CUDA_INIT": "2"}, "driver-start-failed", "ulimit -v"),
        ({"SIM_CUDA_INIT": "805"}, "driver-start-failed", "mps-control"),
        ({"SIM_NVML_INIT": "4", "SIM_CUDA_INIT": "100"}, "gpu-access-denied", "/dev/nvidia"),
        ({"SIM_NVML_INIT": "17", "SIM_CUDA_INIT": "100"}, "gpu-access-denied", "--gres"),
        ({"SIM_HANDLE": "4"}, "gpu-access-denied", "--gres"),
        ({"SIM_HANDLE": "8"}, "driver-start-failed", "power cables"),
    ],
)
def test_a_refusal_gets_the_fix_for_its_number(detect, refusal, code, fix):
    (found,) = detect(AMPERE | refusal, status=1).findings
    assert found["code"] == code and fix in found["fix"]


def test_a_gpu_that_is_withheld_leaves_the_other_without_a_word(detect):
    result = detect(TWO_GPUS | {"SIM_HANDLE": "4"})
    assert (len(result.json["gpus"]), result.codes()) == (1, [])


def test_a_gpu_that_is_faulty_leaves_the_other_with_a_warning(detect):
    result = detect(TWO_GPUS | {"SIM_HANDLE": "999"})
    assert (len(result.json["gpus"]), result.codes("warning")) == (1, ["driver-start-failed"])


def test_a_hung_driver_is_a_finding_and_leaves_no_process(driver, monkeypatch):
    monkeypatch.setattr(probe, "TIME_LIMIT", 0.5)
    machine = live.detect(variables=os.environ | driver | AMPERE | {"SIM_FAULT": "hang", "SIM_MARK": str(os.getpid())})
    assert [(item.code, item.cause) for item in machine.findings] == [("driver-hung", "hardware-or-driver-state")]
    # Left alone, a probe would end itself only after 22 s.
    wait_until(lambda: not processes_with(f"SIM_MARK={os.getpid()}"), seconds=10)


def test_an_old_nvml_is_completed_by_libcuda(detect):
    found = detect(K80 | {"SIM_FAULT": "old-nvml"}).json
    assert (found["driver"], found["max_cuda"], found["gpus"][0]["compute_capability"]) == ("470.82.01", "11.4", "3.7")


def test_libcuda_alone_is_enough_but_warned_of(detect):
    result = detect(PASCAL | {"SIM_FAULT": "no-nvml"})
    assert (result.json["gpus"][0]["compute_capability"], result.codes()) == ("6.1", ["nvml-unavailable"])


def test_libcuda_decides_when_the_two_disagree(detect):
    result = detect(AMPERE | {"SIM_LIBCUDA": "11080"})
    assert (result.json["max_cuda"], result.codes("warning")) == ("11.8", ["driver-sources-disagree"])


def test_without_either_library_an_old_nvidia_smi_is_asked(detect, old_smi):
    result = detect({"LD_LIBRARY_PATH": "", "PATH": f"{old_smi}:{os.environ['PATH']}"}, status=1)
    found = result.json
    assert (found["driver"], found["max_cuda"], found["gpus"][0]["compute_capability"]) == ("470.82.01", "11.4", "3.7")
    assert result.codes()[0] == "libcuda-missing"


@pytest.mark.parametrize(
    ("variable", "capabilities"),
    [("1", ["7.5"]), ("1,0", ["7.5", "8.6"]), ("0,7,1", ["8.6"]), ("GPU-01000000", ["7.5"]), ("", []), ("-1", [])],
)
def test_only_visible_devices_count(detect, variable, capabilities):
    result = detect(TWO_GPUS | {"CUDA_VISIBLE_DEVICES": variable})
    assert [gpu["compute_capability"] for gpu in result.json["gpus"]] == capabilities
    assert result.codes() == ([] if capabilities else ["gpu-hidden"])


@pytest.mark.parametrize(("variable", "names"), [("GPU-a", []), ("1,1,0", ["b"])], ids=["ambiguous uuid", "repeat"])
def test_an_entry_that_cuda_would_refuse_ends_the_visible_devices(variable, names):
    gpus = [Gpu("a", uuid="GPU-aa"), Gpu("b", uuid="GPU-ab")]
    assert [gpu.name for gpu in live.visible_among(gpus, variable)] == names
