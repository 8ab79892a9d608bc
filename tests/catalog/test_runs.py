"""The file of the stacks that were installed and run."""

from envbuilder.catalog.model import Run
from envbuilder.catalog.runs import StoredRuns, write_runs
from envbuilder.model.stack import Stack

STACK = Stack.of({"torch": "2.7.1"}, (3, 13), (12, 6), (9, 5, 1, 17))
RUNS = {STACK: Run("passed", "2026-12-29"), STACK._replace(python=(3, 9)): Run("failed", "2026-12-29", "no wheel")}


def stored(tmp_path):
    write_runs(tmp_path / "runs.json", RUNS)
    return StoredRuns(tmp_path / "runs.json", "torch")


def test_runs_are_read_as_they_were_written(tmp_path):
    assert dict(stored(tmp_path)) == RUNS


def test_a_run_does_not_speak_for_a_stack_with_other_frameworks(tmp_path):
    runs = stored(tmp_path)
    assert STACK in runs
    assert STACK._replace(jax="0.5.3") not in runs
    assert STACK._replace(torch="", jax="2.7.1") not in runs
