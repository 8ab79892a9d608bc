"""Real nvidia-ml-py and ctypes over the simulated driver, and the fallbacks over files."""

import json
import os
import shutil
import sys
import time

import pytest

from envbuilder.machine import live, probe
from envbuilder.machine.model import Gpu
from tests.support.simulator import AMPERE, K80, PASCAL
from tests.support.user import User, clean_variables

TWO = AMPERE | {"SIM_GPUS": "NVIDIA GeForce RTX 3060:8.6:12288;Tesla T4:7.5:15360"}


@pytest.fixture
def detect(tmp_path, driver):
    user = User(tmp_path, clean_variables() | driver)
    return lambda env, *arguments, status=0: user("detect", "--json", *arguments, env=env, status=status)


def test_reads_every_gpu_and_the_driver(detect):
    found = detect(TWO).json
    assert (found["os"], found["driver"], found["max_cuda"], found["findings"]) == ("linux", "550.54.14", "12.4", [])
    assert [(g["name"], g["compute_capability"], g["memory_mib"]) for g in found["gpus"]] == [
        ("NVIDIA GeForce RTX 3060", "8.6", 12288),
        ("Tesla T4", "7.5", 15360),
    ]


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
def test_each_fault_has_its_own_finding(detect, fault, code, cause):
    (found,) = detect(TWO | {"SIM_FAULT": fault}, status=1).json["findings"]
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
    (found,) = detect(AMPERE | refusal, status=1).json["findings"]
    assert found["code"] == code and fix in found["fix"]


def test_one_gpu_out_of_reach_leaves_the_other(detect):
    withheld, faulty = (detect(TWO | {"SIM_HANDLE": status}) for status in ("4", "999"))
    assert (len(withheld.json["gpus"]), withheld.codes()) == (1, [])
    assert (len(faulty.json["gpus"]), faulty.codes("warning")) == (1, ["driver-start-failed"])


def test_a_hung_driver_is_a_finding_and_leaves_no_process(driver, monkeypatch):
    monkeypatch.setattr(probe, "TIME_LIMIT", 1.0)
    mark = f"SIM_MARK={os.getpid()}".encode()
    machine = live.detect(variables=os.environ | driver | AMPERE | {"SIM_FAULT": "hang", "SIM_MARK": str(os.getpid())})
    assert [(f.code, f.cause) for f in machine.findings] == [("driver-hung", "hardware-or-driver-state")]
    time.sleep(0.3)
    assert not [pid for pid in os.listdir("/proc") if mark in probe._read(f"/proc/{pid}/environ").encode()]


def test_an_old_nvml_is_completed_by_libcuda(detect):
    found = detect(K80 | {"SIM_FAULT": "old-nvml"}).json
    assert (found["driver"], found["max_cuda"], found["gpus"][0]["compute_capability"]) == ("470.82.01", "11.4", "3.7")


def test_libcuda_alone_is_enough_but_warned_of(detect):
    result = detect(PASCAL | {"SIM_FAULT": "no-nvml"})
    assert (result.json["gpus"][0]["compute_capability"], result.codes()) == ("6.1", ["nvml-unavailable"])


def test_libcuda_decides_when_the_two_disagree(detect):
    result = detect(AMPERE | {"SIM_LIBCUDA": "11080"})
    assert (result.json["max_cuda"], result.codes("warning")) == ("11.8", ["driver-sources-disagree"])


@pytest.mark.parametrize(
    ("variable", "capabilities"),
    [("1", ["7.5"]), ("1,0", ["7.5", "8.6"]), ("0,7,1", ["8.6"]), ("GPU-01000000", ["7.5"]), ("", []), ("-1", [])],
)
def test_visible_devices(detect, variable, capabilities):
    result = detect(TWO | {"CUDA_VISIBLE_DEVICES": variable})
    assert [gpu["compute_capability"] for gpu in result.json["gpus"]] == capabilities
    assert result.codes() == ([] if capabilities else ["gpu-hidden"])


def test_an_ambiguous_uuid_or_a_repeat_ends_the_list():
    gpus = [Gpu("a", uuid="GPU-aa"), Gpu("b", uuid="GPU-ab")]
    assert live.visible_among(gpus, "GPU-a") == []
    assert live.visible_among(gpus, "1,1,0") == gpus[1:]


def test_detect_json_reads_back(detect, tmp_path):
    first = detect(TWO).json
    (tmp_path / "machine.json").write_text(json.dumps(first))
    second = detect({}, "--from", tmp_path / "machine.json").json
    assert [second[key] for key in ("driver", "max_cuda", "os", "glibc")] == [
        first[k] for k in ("driver", "max_cuda", "os", "glibc")
    ]
    assert [gpu["memory_mib"] for gpu in second["gpus"]] == [12288, 15360]


def test_a_description_takes_nothing_from_this_machine(detect):
    found = detect(TWO, "--gpu", "Tesla K80").json
    assert (found["driver"], found["max_cuda"], found["os"], len(found["gpus"])) == (None, None, None, 1)


SMI = """#!/bin/sh
case "$*" in
  *compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2 ;;
  *query*) printf 'index, name, uuid, memory.total [MiB], driver_version\\n0, Tesla K80, GPU-1, 11441 MiB, 470.82.01\\n' ;;
  *) echo '| NVIDIA-SMI 470.82.01    Driver Version: 470.82.01    CUDA Version: 11.4     |' ;;
esac
"""


@pytest.fixture
def old_smi(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "nvidia-smi").write_text(SMI)
    (tmp_path / "bin" / "nvidia-smi").chmod(0o755)
    return tmp_path / "bin"


def test_falls_back_on_an_old_nvidia_smi(detect, old_smi):
    found = detect({"LD_LIBRARY_PATH": "", "PATH": f"{old_smi}:{os.environ['PATH']}"}, status=1).json
    assert (found["driver"], found["max_cuda"], found["gpus"][0]["compute_capability"]) == ("470.82.01", "11.4", "3.7")
    assert found["findings"][0]["code"] == "libcuda-missing"


CARD = {
    "sys/bus/pci/devices/0000:01:00.0/vendor": "0x10de\n",
    "sys/bus/pci/devices/0000:01:00.0/class": "0x030000\n",
    "sys/bus/pci/devices/0000:01:00.0/device": "0x1b06\n",
    "usr/share/misc/pci.ids": "1002  AMD\n\t1b06  Other\n10de  NVIDIA\n\t1b06  GP102 [GeForce GTX 1080 Ti]\n",
}
MODULE = {"proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19\n"}
ABSENT = {"missing": True, "status": 0}
LISTED = {"driver": "550.54.14", "gpus": [{"name": "Tesla T4", "capability": [7, 5]}], "status": 0}
WSL2 = {"proc/sys/kernel/osrelease": "5.15.153.1-microsoft-standard-WSL2\n"}


def machine_with(root, content, nvml=ABSENT, cuda=ABSENT):
    for name, text in content.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return live.interpret({"system": probe.read_system(str(root)) | {"visible": None}, "nvml": nvml, "cuda": cuda})


@pytest.mark.skipif(sys.platform != "linux", reason="reads a Linux /proc and /sys")
class TestFromTheKernelsFiles:
    @pytest.fixture(autouse=True)
    def outside_kubernetes(self, monkeypatch):
        monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)

    @pytest.mark.parametrize(
        ("content", "code"),
        [
            ({}, "no-gpu"),
            (CARD, "driver-missing"),
            (CARD | MODULE | {".dockerenv": ""}, "container-without-gpu"),
            ({"proc/sys/kernel/osrelease": "4.4.0-19041-Microsoft\n"}, "wsl1"),
        ],
    )
    def test_absences(self, tmp_path, content, code):
        assert machine_with(tmp_path, content).findings[0].code == code

    def test_a_card_without_a_driver_is_named_with_its_last_driver(self, tmp_path):
        machine = machine_with(tmp_path, CARD)
        assert (machine.gpus[0].capability, "580" in machine.findings[0].fix) == ((6, 1), True)

    def test_a_module_that_differs_from_the_libraries(self, tmp_path):
        (found,) = machine_with(tmp_path, MODULE, LISTED, LISTED).findings
        assert (found.code, found.evidence) == (
            "driver-library-mismatch",
            ("libraries: 550.54.14", "module: 535.104.05"),
        )

    def test_wsl2_and_a_linux_driver_inside_it(self, tmp_path):
        sound = machine_with(tmp_path, WSL2, LISTED, LISTED | {"path": "/usr/lib/wsl/lib/libcuda.so.1.1"})
        assert (sound.os, sound.findings, sound.platform) == ("wsl", (), "linux-64")
        shadowed = LISTED | {"path": "/usr/lib/x86_64-linux-gnu/libcuda.so.535.104.05"}
        assert machine_with(tmp_path, WSL2, LISTED, shadowed).findings[0].code == "wsl-linux-driver"

    def test_jetson(self, tmp_path):
        assert [f.code for f in machine_with(tmp_path, {"etc/nv_tegra_release": ""}, cuda=LISTED).findings] == [
            "jetson"
        ]


class TestVia:
    NOISY = "sh -c 'echo Welcome; echo loading modules >&2; \"$@\"; echo bye' -"
    REPARSING = "sh -c 'eval \"$*\"' -"  # as ssh does
    WITHOUT_STDIN = "sh -c '\"$@\" </dev/null' -"  # as kubectl exec does

    @pytest.mark.parametrize("prefix", [NOISY, REPARSING, WITHOUT_STDIN])
    def test_any_prefix(self, detect, prefix):
        found = detect(
            {}, "--via", f"env SIM_GPUS='Tesla K80:3.7:11441' SIM_DRIVER=470.82.01 SIM_CUDA=11040 {prefix}"
        ).json
        assert (found["driver"], found["gpus"][0]["compute_capability"], found["findings"]) == ("470.82.01", "3.7", [])

    def test_with_only_nvidia_smi_there(self, detect, old_smi):
        for tool in ("sh", "uname", "getconf", "timeout"):
            (old_smi / tool).symlink_to(shutil.which(tool))
        found = detect({}, "--via", f"env PATH={old_smi}").json
        assert (found["driver"], found["max_cuda"], found["arch"]) == ("470.82.01", "11.4", "x86_64")
        assert found["gpus"][0]["compute_capability"] == "3.7"

    @pytest.mark.parametrize(
        ("prefix", "status", "said"), [("false", 1, "status 1"), ("no-such-tool", 1, "cannot run"), ("'", 2, "--via")]
    )
    def test_a_prefix_that_fails(self, detect, prefix, status, said):
        assert said in detect({}, "--via", prefix, status=status).json["error"]
