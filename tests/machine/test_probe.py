"""Which children the probe starts, above all on a system that shows no GPU."""

import os

import pytest

from envbuilder.machine import probe
from envbuilder.machine.collecting import collect_readings
from tests.support import simulator
from tests.support.simulator import AMPERE

NO_GPU = {"devices": [], "module": ""}
WITH_CARD = NO_GPU | {"devices": [{"name": "Tesla T4"}]}
LIBRARIES = {"nvml": "libnvidia-ml.so.1", "cuda": "libcuda.so.1"}
HANGS_ON_LOADING = "#include <unistd.h>\n__attribute__((constructor)) static void hang(void) { pause(); }\n"


@pytest.fixture
def collect(monkeypatch):
    """Return a function that gives the readings on a system, and the source that each child was asked for."""
    run_all = probe._run_all
    monkeypatch.setattr(probe, "_find_smi", lambda: None)
    monkeypatch.setattr(probe, "_WSL_FOLDER", os.devnull)

    def collect_on(system, variables):
        asked = []

        def noting(commands, deadline, env):
            asked.extend(command[-3] for command in commands)
            return run_all(commands, deadline, env)

        monkeypatch.setattr(probe, "_run_all", noting)
        monkeypatch.setattr(probe, "read_system", lambda: dict(system))
        return collect_readings(variables=os.environ | variables), asked

    return collect_on


def test_one_child_finds_what_two_would_where_there_is_no_driver(collect):
    of_two, _ = collect(WITH_CARD, {})
    if not all(of_two[source].get("missing") for source in LIBRARIES):
        pytest.skip("this machine has a driver")
    of_one, asked = collect(NO_GPU, {})
    assert (asked, of_one["nvml"], of_one["cuda"]) == (["libraries"], of_two["nvml"], of_two["cuda"])


@pytest.mark.parametrize("system", [WITH_CARD, NO_GPU | {"module": "NVRM version: 550.54.14"}], ids=["card", "module"])
def test_the_driver_is_asked_at_once_where_the_system_shows_a_gpu(collect, driver, system):
    _, asked = collect(system, driver | AMPERE)
    assert asked == ["nvml", "cuda"]


def test_the_driver_is_asked_at_once_under_wsl(collect, driver, monkeypatch, tmp_path):
    monkeypatch.setattr(probe, "_WSL_FOLDER", str(tmp_path))
    _, asked = collect(NO_GPU, driver | AMPERE)
    assert asked == ["nvml", "cuda"]


@pytest.mark.parametrize("source", LIBRARIES)
def test_either_library_is_read_though_the_system_shows_no_gpu(collect, driver, tmp_path, source):
    simulator.build(tmp_path, names=[LIBRARIES[source]])
    readings, _ = collect(NO_GPU, AMPERE | {"LD_LIBRARY_PATH": str(tmp_path)})
    assert [gpu["name"] for gpu in readings[source]["gpus"]] == ["NVIDIA GeForce RTX 3060"]


@pytest.mark.slow
def test_a_library_that_hangs_on_loading_leaves_the_other_its_time(collect, driver, monkeypatch, tmp_path):
    (tmp_path / "hang.c").write_text(HANGS_ON_LOADING)
    simulator.build(tmp_path, names=[LIBRARIES["nvml"]], options=[tmp_path / "hang.c"])
    simulator.build(tmp_path, names=[LIBRARIES["cuda"]])
    monkeypatch.setenv(probe.TIME_LIMIT_VARIABLE, "1")
    readings, _ = collect(NO_GPU, AMPERE | {"LD_LIBRARY_PATH": str(tmp_path)})
    assert readings["nvml"]["status"] is None and len(readings["cuda"]["gpus"]) == 1
