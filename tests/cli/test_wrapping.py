"""Text fits the terminal, and loses nothing by it."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuilder.cli.shared.wrapping import wrap
from tests.support.logs import NOISE, PASCAL_LOG
from tests.support.scenarios import scenario

COMMANDS = {
    "plan": "plan --gpu T4 --driver 470.82 --why",
    "refusal": "plan --gpu 5.0 --driver 376.51 --os windows",
    "check": "check --gpu K80 --tf 2.15",
    "doctor": "doctor --log log",
    "explain": "explain cudnn-gpu-too-old",
    "error": "plan --gpu RTX3061",
}
STATUSES = {"refusal": 1, "check": 1, "doctor": 1, "error": 2}
WORDS = ["a", "word,", "2.10.1", "/a/very/long/path/" * 4, "[lock-stale]", "(why)"]
COMMAND = "`envbuilder create tf-gpu --add-target`"
sentences = st.lists(st.sampled_from([*WORDS, COMMAND]), min_size=1, max_size=30).map(" ".join)
widths = st.integers(40, 100)


@pytest.fixture
def shown(cli, tmp_path, monkeypatch):
    """What a command prints into a pipe, or at this many columns."""
    (tmp_path / "log").write_text(NOISE + PASCAL_LOG)

    def show(name, columns=""):
        monkeypatch.setenv("COLUMNS", str(columns))
        return cli(*COMMANDS[name].split(), status=STATUSES.get(name, 0)).text

    return show


def overflowing(text, columns):
    """The lines that are too long, but for code to paste and those whose last word alone is."""
    prose = (line for line in text.splitlines() if not re.match(r" +(\w+ = )?tf\.", line))
    return [line for line in prose if len(line) > columns and len(line.split()[-1]) < columns / 2]


@pytest.mark.parametrize("columns", [80, 100])
@pytest.mark.parametrize("name", COMMANDS)
def test_no_line_is_wider_than_the_terminal(shown, name, columns):
    assert overflowing(shown(name, columns), columns) == []


@pytest.mark.parametrize("name", COMMANDS)
def test_no_word_is_split_or_lost(shown, name):
    assert shown(name, 80).split() == shown(name).split()


def test_a_pipe_gets_each_message_on_one_line(shown, cli):
    findings = cli(*COMMANDS["check"].split(), "--json", status=1).findings
    assert any(len(item["message"]) > 80 for item in findings)
    assert [item["code"] for item in findings if item["message"] not in shown("check")] == []


@scenario
def created_in_80_columns(provable):
    return provable("create", env={"COLUMNS": "80"})


def test_building_fits_the_terminal_too(created_in_80_columns):
    assert overflowing(created_in_80_columns.out, 80) == []


@given(sentences, widths)
def test_wrapping_keeps_every_word_in_order(text, width):
    assert " ".join(wrap(text, width)) == text


@given(sentences, widths)
def test_only_a_single_word_makes_a_line_too_long(text, width):
    assert [line for line in wrap(text, width) if len(line) > width and " " in line] == []


@given(sentences, widths)
def test_a_command_in_backticks_stays_on_one_line(text, width):
    assert sum(line.count(COMMAND) for line in wrap(text, width)) == text.count(COMMAND)


def test_a_command_that_ends_its_line_stays_whole():
    command = "envbuilder create tf-gpu --gpu 6.1"
    assert wrap(f"build another one for this card: {command}", 50)[-1] == command


def test_an_indented_line_is_code_and_is_left_alone():
    code = "    tf.config.set_logical_device_configuration(gpu, [configuration])"
    assert wrap(f"paste this:\n{code}", 40) == ["paste this:", code]
