"""How the probe's children are started, and how their readings get back."""

import contextlib
import io
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuilder.machine import probe
from envbuilder.machine.collecting import pynvml_path
from tests.support.simulator import AMPERE

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
NO_GPU = {"devices": [], "module": ""}


@given(st.dictionaries(st.text(), VALUES, max_size=4))
def test_a_reading_comes_back_as_it_was_printed(reading):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        probe._emit(reading)
    assert printed.getvalue().isascii() and probe.last_reading(printed.getvalue()) == reading


@pytest.mark.parametrize(
    "last_line",
    [
        "Connection to node closed.",
        probe.MARK + "{'gpus': [{'name': 'T4'}",
        probe.MARK + "{'gpus': [{'na",
        probe.MARK + "{'gpus': open('file')}",
    ],
)
def test_what_is_no_whole_reading_leaves_the_one_before(last_line):
    output = f"Welcome\r\n0: {probe.MARK}{{'driver': '550.54.14'}} srun: done\r\n{last_line}"
    assert probe.last_reading(output) == {"driver": "550.54.14"}


@pytest.fixture
def collect(monkeypatch):
    """Return a function that gives the readings on a system, and the source that each child was asked for."""
    asked = []
    run_all = probe._run_all

    def noting(commands, deadline, env):
        asked.extend(command[-3] for command in commands)
        return run_all(commands, deadline, env)

    def collect_on(system, variables):
        monkeypatch.setattr(probe, "read_system", lambda: dict(system))
        return probe.collect(os.path.dirname(pynvml_path()), env=os.environ | variables), asked

    monkeypatch.setattr(probe, "_run_all", noting)
    monkeypatch.setattr(probe, "_find_smi", lambda: None)
    monkeypatch.setattr(probe, "_WSL_FOLDER", os.devnull)
    return collect_on


@pytest.mark.skipif(bool(probe._load(*probe._LIBCUDA)), reason="this machine has a driver")
def test_one_child_finds_what_two_would_where_there_is_no_driver(collect):
    of_two, _ = collect(NO_GPU | {"devices": [{"name": "Tesla T4"}]}, {})
    of_one, asked = collect(NO_GPU, {})
    assert asked == ["nvml", "cuda", "libraries"]
    assert (of_one["nvml"], of_one["cuda"]) == (of_two["nvml"], of_two["cuda"])


def test_a_driver_is_read_though_the_system_shows_no_gpu(collect, driver):
    readings, asked = collect(NO_GPU, driver | AMPERE)
    assert asked == ["libraries", "nvml", "cuda"] and len(readings["cuda"]["gpus"]) == 1
