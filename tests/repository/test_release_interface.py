"""What release 1 offered is still there. tests/support/release.py made the data."""

import json
import subprocess
import sys

import pytest

from envbuilder.model.versions import numbers
from tests.support import release
from tests.support.release import RELEASE_1, read_lines
from tests.support.scenarios import scenario
from tests.support.simulator import HALF_FULL_AMPERE

THEN = json.loads((RELEASE_1 / "interface.json").read_text())
COMMANDS = read_lines(RELEASE_1 / "commands.jsonl")
# Every seventh takes in each GPU, each driver and each system.
PLANS = [
    pytest.param(row, id=" ".join(row["arguments"][2::2]), marks=() if number % 7 == 0 else pytest.mark.slow)
    for number, row in enumerate(read_lines(RELEASE_1 / "plans.jsonl"))
]


def lost_fields(then, now, path=""):
    """The fields of `then` that `now` lacks, or holds with another type."""
    if then is None or now is None:
        return [] if then is None else [path]
    if type(then) is not type(now):
        return [path]
    if isinstance(then, dict):
        missing = [f"{path}.{key}" for key in then if key not in now]
        return missing + [lost for k in then if k in now for lost in lost_fields(then[k], now[k], f"{path}.{k}")]
    if isinstance(then, list) and then:
        # A list may grow and change its order, so each kind of item needs only one counterpart.
        per_item = (
            min((lost_fields(item, new, f"{path}[]") for new in now), key=len, default=[path]) for item in then[:3]
        )
        return [lost for losses in per_item for lost in losses]
    return []


def test_a_field_that_is_new_or_no_longer_null_is_no_loss():
    assert lost_fields({"a": [{"b": 1}], "d": None}, {"a": [{"b": 1}], "d": 1, "f": 2}) == []


def test_a_field_that_is_missing_empty_or_of_another_type_is_a_loss():
    then = {"a": [{"b": 1, "c": "x"}], "d": None, "e": [1]}
    assert lost_fields(then, {"a": [{"b": "1"}], "e": []}) == [".d", ".a[].c", ".a[].b", ".e"]


@pytest.fixture(scope="module")
def now():
    return json.loads(subprocess.check_output([sys.executable, "-c", release.DESCRIBE_INTERFACE]))


@pytest.mark.parametrize("command", THEN["flags"])
def test_no_command_or_flag_is_lost(now, command):
    assert set(THEN["flags"][command]) <= set(now["flags"][command])


@pytest.mark.parametrize("name", THEN["api"])
def test_no_parameter_of_the_api_is_lost_or_moved(now, name):
    positional = [parameter for parameter in THEN["api"][name] if "positional" in parameter]
    assert now["api"][name][: len(positional)] == positional
    assert set(THEN["api"][name]) <= set(now["api"][name])


def test_no_code_is_lost_or_given_another_cause(cli):
    (then,) = (row["json"]["codes"] for row in COMMANDS if row["arguments"] == ["explain"])
    codes = cli("explain", "--json").json["codes"]
    assert {code: codes[code]["cause"] for code in then} == {code: entry["cause"] for code, entry in then.items()}


def is_same_or_patched(then, now):
    """Whether pins are the same, but for a later patch of TensorFlow, which a newer catalogue may plan."""
    if not (then and now):
        return then == now
    old, new = numbers(then["tensorflow"]), numbers(now["tensorflow"])
    return new[:2] == old[:2] and new >= old and now == then | {"tensorflow": now["tensorflow"]}


@pytest.mark.parametrize(
    ("release", "python", "expected"),
    [("2.9.2", "3.9", True), ("2.9.0", "3.9", False), ("2.10.1", "3.9", False), ("2.9.2", "3.10", False)],
)
def test_only_a_later_patch_counts_as_the_same_plan(release, python, expected):
    then = {"tensorflow": "2.9.1", "python": "3.9"}
    assert is_same_or_patched(then, {"tensorflow": release, "python": python}) == expected


def answers_of(user, driver, **options):
    """Run the frozen commands in their order, on an RTX 3060."""
    # The cache is not frozen. The bundle holds the very files that the locks name, whatever compiler is here.
    user.install("spare", "--bundle", RELEASE_1 / "bundle.zip", cwd=user.folder)
    return [
        user(*row["arguments"], "--json", env=driver | HALF_FULL_AMPERE, status=None, **options) for row in COMMANDS
    ]


def assert_same_answer(row, result):
    assert result.status == row["status"], result
    assert lost_fields(row["json"], result.json) == []
    kept = {field: row["json"][field] for field in ("pins", "verdict", "gpu_verified") if field in row["json"]}
    assert {field: result.json[field] for field in kept} == kept


@scenario
def answers(stored, driver):
    return answers_of(stored, driver)


@pytest.mark.parametrize("number", range(len(COMMANDS)), ids=[" ".join(row["arguments"]) for row in COMMANDS])
def test_a_command_keeps_its_status_and_fields(answers, number):
    assert_same_answer(COMMANDS[number], answers[number])


@pytest.mark.slow
def test_every_command_does_so_in_a_new_interpreter_too(stored, driver):
    for row, result in zip(COMMANDS, answers_of(stored, driver, cold=True), strict=True):
        assert_same_answer(row, result)


def test_a_plan_was_frozen_for_every_gpu_and_driver():
    assert len(PLANS) == len(release.GPUS) * sum(map(len, release.DRIVERS.values()))


def was_wrong(cli, row):
    """Whether release 1 planned a stack that, as rehearsals have shown since, cannot start under that driver."""
    pins, (_, *machine) = row["json"]["pins"], row["arguments"]
    if not pins:
        return False
    return (
        "tf-needs-newer-attribute" in cli("check", "--tf", pins["tensorflow"], *machine, "--json", status=None).codes()
    )


@pytest.mark.parametrize("row", PLANS)
def test_a_machine_gets_the_same_plan(cli, row):
    then, result = row["json"], cli(*row["arguments"], "--json", status=row["status"])
    assert lost_fields(then, result.json) == []
    if was_wrong(cli, row):
        assert result.json["pins"]["tensorflow"] < then["pins"]["tensorflow"] and result.json["verdict"] == "ok"
        return
    assert is_same_or_patched(then["pins"], result.json["pins"]), result.json["pins"]
    assert all(result.json[key] == then[key] for key in ("source", "verdict"))
    assert {item["code"] for item in then["findings"]} <= set(result.codes())
