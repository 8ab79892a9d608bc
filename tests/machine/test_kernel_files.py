"""What /proc and /sys say about machines that cannot be simulated through a driver."""

import sys

import pytest

from envbuilder.machine import live, probe
from tests.support.files import write_files

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads a Linux /proc and /sys")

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


@pytest.fixture
def machine_with(tmp_path, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)

    def read(files, nvml=ABSENT, cuda=ABSENT):
        system = probe.read_system(str(write_files(tmp_path, files))) | {"visible": None}
        return live.interpret({"system": system, "nvml": nvml, "cuda": cuda})

    return read


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({}, "no-gpu"),
        (CARD, "driver-missing"),
        (CARD | MODULE | {".dockerenv": ""}, "container-without-gpu"),
        ({"proc/sys/kernel/osrelease": "4.4.0-19041-Microsoft\n"}, "wsl1"),
    ],
)
def test_each_reason_for_having_no_gpu_has_its_own_finding(machine_with, files, code):
    assert machine_with(files).findings[0].code == code


def test_a_card_without_a_driver_is_named_with_its_last_driver(machine_with):
    machine = machine_with(CARD)
    assert machine.gpus[0].capability == (6, 1) and "580" in machine.findings[0].fix


def test_a_module_that_differs_from_the_libraries_is_shown_beside_them(machine_with):
    (found,) = machine_with(MODULE, LISTED, LISTED).findings
    assert (found.code, found.evidence) == ("driver-library-mismatch", ("libraries: 550.54.14", "module: 535.104.05"))


def test_wsl2_takes_linux_packages(machine_with):
    machine = machine_with(WSL2, LISTED, LISTED | {"path": "/usr/lib/wsl/lib/libcuda.so.1.1"})
    assert (machine.os, machine.findings, machine.platform) == ("wsl", (), "linux-64")


def test_a_linux_driver_inside_wsl2_is_named(machine_with):
    shadowed = LISTED | {"path": "/usr/lib/x86_64-linux-gnu/libcuda.so.535.104.05"}
    assert machine_with(WSL2, LISTED, shadowed).findings[0].code == "wsl-linux-driver"


def test_a_jetson_is_named(machine_with):
    assert [item.code for item in machine_with({"etc/nv_tegra_release": ""}, cuda=LISTED).findings] == ["jetson"]
