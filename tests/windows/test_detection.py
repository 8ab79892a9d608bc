"""The driver as Windows offers it: NVML in either of its places, nvcuda.dll and Device Manager."""

import pytest

from tests.support.wine import GTX_1650

pytestmark = pytest.mark.windows

DISPLAY_ADAPTER = r"HKLM\SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}\0007"
ITS_VALUES = {"ProviderName": "NVIDIA", "DriverDesc": "NVIDIA GeForce GTX 1650", "DriverVersion": "30.0.14.7141"}


@pytest.fixture(scope="module")
def laptop(wine):
    return wine.user("detecting", GTX_1650)


@pytest.mark.quick
def test_the_driver_and_the_gpu_are_read(laptop):
    found = laptop("detect", "--json").json
    assert (found["os"], found["driver"], found["max_cuda"], found["findings"]) == ("windows", "461.72", "11.2", [])
    assert (found["gpus"][0]["compute_capability"], found["gpus"][0]["driver_model"]) == ("7.5", "WDDM")


@pytest.mark.quick
def test_the_plan_is_shown_on_a_legacy_console(laptop):
    planned = laptop("plan", env={"PYTHONIOENCODING": "cp437"})
    assert "TensorFlow 2.10.1" in planned.said and "wsl-gives-more" in planned.shown_codes


@pytest.mark.quick
def test_a_crash_in_the_driver_is_a_finding(laptop):
    assert laptop("detect", "--json", env={"SIM_FAULT": "crash"}, status=1).codes() == ["driver-crashed"]


def test_nvml_is_found_in_its_old_place(wine, laptop):
    old = wine.system.parents[1] / "Program Files" / "NVIDIA Corporation" / "NVSMI"
    old.mkdir(parents=True)
    (wine.system / "nvml.dll").rename(old / "nvml.dll")
    try:
        assert laptop("detect", "--json").json["driver"] == "461.72"
    finally:
        (old / "nvml.dll").rename(wine.system / "nvml.dll")


def test_without_nvml_device_managers_version_is_read(wine, laptop):
    for name, value in ITS_VALUES.items():
        wine.set_value(DISPLAY_ADAPTER, name, value)
    try:
        assert laptop("detect", "--json", env={"SIM_FAULT": "no-nvml"}).json["driver"] == "471.41"
    finally:
        wine.quietly("wine", "reg", "delete", DISPLAY_ADAPTER, "/f")
