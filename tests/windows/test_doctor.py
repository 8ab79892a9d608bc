"""doctor on what goes wrong only on Windows."""

import pytest

from tests.support import simulator
from tests.support.files import write_files
from tests.support.wine import COMPILER, windows_path

pytestmark = pytest.mark.windows

DOCTOR = ("doctor", "--env", "tf-gpu", "--json")
TOOLKITS = ("v10.1/cudart64_101.dll", "v12.2/cudart64_12.dll", "v12.2/nvcuda.dll")


@pytest.mark.quick
def test_a_stray_nvcuda_is_named_with_its_path(small):
    stray = simulator.build(small.build, ["nvcuda.dll"], COMPILER, ["-DSTRAY=100"]) / "nvcuda.dll"
    first = small(*DOCTOR, status=1).findings[0]
    stray.unlink()
    assert (first["code"], first["cause"]) == ("libcuda-shadowed", "no-device-visible")
    assert windows_path(stray) in first["fix"]


@pytest.fixture(scope="module")
def cluttered(small, wine, tmp_path_factory):
    """doctor where two other toolkits are on PATH, ours lacks its runtime, and the watchdog waits 8 s."""
    folder = write_files(tmp_path_factory.mktemp("toolkits"), dict.fromkeys(TOOLKITS, ""))
    wine.set_value(r"HKLM\SYSTEM\CurrentControlSet\Control\GraphicsDrivers", "TdrDelay", "8", "REG_DWORD")
    own, path = small.build / "Library/bin/cudart64_110.dll", ";".join(map(windows_path, sorted(folder.iterdir())))
    own.rename(folder / "aside")
    try:
        return small(*DOCTOR, env={"WINEPATH": path}, status=1)
    finally:
        (folder / "aside").rename(own)


def test_several_toolkits_and_a_driver_library_among_them_are_named(cluttered):
    assert {"several-toolkits", "libcuda-shadowed"} <= set(cluttered.codes())


def test_a_runtime_of_another_version_is_named_beside_the_wanted_one(cluttered):
    message = cluttered.finding("cuda-library-other-version")["message"]
    assert "cudart64_110.dll" in message and "cudart64_101.dll" in message


def test_the_watchdogs_delay_is_read(cluttered):
    assert "8 s" in cluttered.finding("display-watchdog")["message"]
