"""Which children the probe starts, above all on a system that shows no GPU."""

import os
import platform
import sys

import pytest

from envbuilder.machine import probe
from envbuilder.machine.collecting import collect_readings
from tests.support import simulator
from tests.support.files import write_script
from tests.support.simulator import AMPERE

NO_GPU = {"devices": [], "module": ""}
WITH_CARD = NO_GPU | {"devices": [{"name": "Tesla T4"}]}
LIBRARIES = {"nvml": "libnvidia-ml.so.1", "cuda": "libcuda.so.1"}
WRITES_ON_LOADING = '#include <stdio.h>\n__attribute__((constructor)) static void mark(void) { fopen(MARK, "w"); }\n'
HANGS_ON_LOADING = "#include <unistd.h>\n__attribute__((constructor)) static void hang(void) { pause(); }\n"


@pytest.fixture
def collect(monkeypatch):
    """Return a function that gives the readings on a system, and the sources that children were asked for."""
    run_all = probe._run_all
    monkeypatch.setattr(probe, "_find_smi", lambda: None)
    monkeypatch.setattr(probe, "DEVICE_FILES", ())

    def collect_on(system, own_variables, **arguments):
        asked = []

        def noting(commands, deadline, env):
            asked.extend(word for command in commands for word in command if word in LIBRARIES)
            return run_all(commands, deadline, env)

        monkeypatch.setattr(probe, "_run_all", noting)
        monkeypatch.setattr(probe, "read_system", lambda: dict(system))
        for name, value in own_variables.items():
            monkeypatch.setenv(name, value)
        return collect_readings(**arguments), asked

    return collect_on


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's loader is asked")
def test_the_loader_spares_the_children_where_there_is_no_driver(collect):
    of_children, _ = collect(WITH_CARD, {})
    if not all(of_children[source].get("missing") for source in LIBRARIES):
        pytest.skip("this machine has a driver")
    readings, asked = collect(NO_GPU, {})
    assert (asked, readings["nvml"], readings["cuda"]) == ([], of_children["nvml"], of_children["cuda"])


@pytest.mark.parametrize("system", [WITH_CARD, NO_GPU | {"module": "NVRM version: 550.54.14"}], ids=["card", "module"])
def test_the_children_are_always_asked_where_the_system_shows_a_gpu(collect, system):
    _, asked = collect(system, {})
    assert asked == ["nvml", "cuda"]


def test_the_children_are_always_asked_where_a_gpu_has_a_device_file(collect, monkeypatch):
    monkeypatch.setattr(probe, "DEVICE_FILES", [os.devnull])
    _, asked = collect(NO_GPU, {})
    assert asked == ["nvml", "cuda"]


def test_a_driver_in_a_folder_that_the_loader_does_not_search_is_left_to_the_children(collect, driver, monkeypatch):
    monkeypatch.setattr(probe, "_LINUX_FOLDERS", [driver["LD_LIBRARY_PATH"]])
    _, asked = collect(NO_GPU, {})
    assert asked == ["nvml", "cuda"]


def test_a_loader_that_says_nothing_is_not_believed(monkeypatch):
    monkeypatch.setattr(probe, "_run_all", lambda *_: [{"status": 0, "output": ""}])
    assert not probe._loader_finds_no_driver(sys.executable)


def test_the_loader_runs_none_of_the_drivers_code(driver, monkeypatch, tmp_path):
    (tmp_path / "write.c").write_text(WRITES_ON_LOADING)
    simulator.build(tmp_path, options=[f'-DMARK="{tmp_path / "loaded"}"', tmp_path / "write.c"])
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert not probe._loader_finds_no_driver(sys.executable) and not (tmp_path / "loaded").exists()


def test_a_driver_that_only_a_script_around_python_knows_of_is_read(collect, driver, tmp_path):
    script = f'#!/bin/sh\nLD_LIBRARY_PATH="{driver["LD_LIBRARY_PATH"]}" exec "{sys.executable}" "$@"\n'
    readings, _ = collect(NO_GPU, AMPERE, python=str(write_script(tmp_path / "python", script)))
    assert len(readings["cuda"]["gpus"]) == 1


def test_a_driver_that_only_another_environments_variables_lead_to_is_read(collect, driver):
    readings, _ = collect(NO_GPU, {}, variables=os.environ | driver | AMPERE)
    assert len(readings["cuda"]["gpus"]) == 1


def test_a_driver_that_the_user_preloads_is_read(collect, driver, tmp_path):
    simulator.build(tmp_path, names=["shim.so"], options=["-Wl,-soname,libcuda.so.1"])
    readings, _ = collect(NO_GPU, AMPERE | {"LD_PRELOAD": str(tmp_path / "shim.so")})
    assert len(readings["cuda"]["gpus"]) == 1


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
