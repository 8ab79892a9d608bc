"""The rows about companions are well formed, and agree with the recorded runs."""

import itertools

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envbuilder.catalog.runs import CompanionRun, read_companion_runs
from envbuilder.frameworks.tensorflow.catalog import PACKAGED_PAIRINGS
from envbuilder.frameworks.tensorflow.companions import PACKAGED_COMPANION_RUNS, first_uses
from envbuilder.model.specifiers import normalise, overlap
from envbuilder.system.textio import package_toml
from tools.companions import COMPANIONS, Pair, disagreement, every_pair

RUNS = read_companion_runs(PACKAGED_COMPANION_RUNS)
CONDITIONS = ("tensorflow", "python", "cuda", "cudnn")
FIELDS = {"package", "versions", "works", "needs", "why", "source", *CONDITIONS}


@pytest.fixture(scope="module")
def table():
    return package_toml(PACKAGED_PAIRINGS)


def test_each_row_has_known_fields_and_a_source(table):
    assert [row for row in table["pairings"] if set(row) - FIELDS or row["source"] not in table["sources"]] == []


def test_each_row_says_something_in_valid_terms(table):
    for row in table["pairings"]:
        assert row["package"] == normalise(row["package"])
        conditions = [SpecifierSet(row.get(condition, "")) for condition in CONDITIONS]
        assert any(conditions), row
        needs = [Requirement(need) for need in row.get("needs", [])]
        assert SpecifierSet(row.get("versions", "")) or needs or row["works"] is False


def test_rows_about_one_stack_leave_a_version(table):
    bounds = [row for row in table["pairings"] if "versions" in row]
    for first, second in itertools.combinations(bounds, 2):
        if first["package"] == second["package"]:
            share_a_stack = all(overlap(first.get(part, ""), second.get(part, "")) for part in CONDITIONS)
            assert not share_a_stack or overlap(first["versions"], second["versions"]), (first, second)


def test_each_first_use_is_python():
    assert all(compile(statement, package, "exec") for package, statement in first_uses().items())


def test_the_rows_agree_with_the_runs(catalog):
    pairs = [pair for pair in every_pair(catalog) if pair.key in RUNS]
    problems = {str(pair.key): disagreement(pair, RUNS[pair.key], catalog) for pair in pairs}
    assert {key: problem for key, problem in problems.items() if problem} == {}, "run `make matrix`"


def test_each_companion_has_run():
    assert {key.package for key, run in RUNS.items() if run.status == "passed"} == set(COMPANIONS)


@pytest.mark.parametrize(
    ("release", "status", "versions"),
    [
        ("2.10.1", "failed", {"tensorflow-addons": "0.18.0", "typeguard": "2.13.3"}),
        ("2.10.1", "passed", {"tensorflow-addons": "0.23.0", "typeguard": "2.13.3"}),
        ("2.10.1", "passed", {"tensorflow-addons": "0.18.0", "typeguard": "4.0"}),
        ("2.22.0", "passed", {"tensorflow-addons": "0.23.0"}),
    ],
    ids=["an unexpected failure", "another version", "a need not met", "an unexpected pass"],
)
def test_a_disagreement_would_be_noticed(catalog, release, status, versions):
    run = CompanionRun(status, "2026-12-29", "3.10", versions)
    assert disagreement(Pair("tensorflow-addons", release, ((3, 10),)), run, catalog)


@pytest.mark.slow
def test_each_companion_was_tried_with_each_minor(catalog):
    assert [str(pair.key) for pair in every_pair(catalog) if pair.key not in RUNS] == [], "run `make matrix`"
