"""The day as of which an imported project is resolved."""

import datetime
import subprocess
from pathlib import Path

import pytest

from envbuilder.model.dates import days_after
from envbuilder.project.conversion.history import last_commit_day
from tests.support.files import write_files
from tests.support.projects import FROZEN, Imported, commit, import_here
from tests.support.scenarios import scenario
from tests.support.user import MANIFEST

TODAY = datetime.date.today().isoformat()
LAST_MONTH = days_after(TODAY, -30)


@scenario
def dated(user, registry):
    """A user whose index has two releases of `lib`, and a recent one of `young`."""
    for name, version, day in (("lib", "1.0", "2020-03-01"), ("lib", "2.0", "2021-06-01"), ("young", "1", LAST_MONTH)):
        registry.add_wheel(name, version, date=day)
    return user


@pytest.mark.parametrize(
    ("requirements", "committed", "as_of"),
    [
        ("tensorflow\nlib\n", "2020-05-01", "2020-05-01"),
        ("tensorflow==2.1.0\nlib==1.0\n", None, "2020-04-15"),
        ("tensorflow==2.1.0\nlib>=2\n", None, "2021-07-16"),
        ("tensorflow\nlib==2.0\n", "2020-05-01", "2021-07-16"),
        (f"{FROZEN}lib==1.0\n", "2023-01-01", "2020-04-15"),
        ("tensorflow==2.1.0\nlib==1.0\n", LAST_MONTH, None),
        ("tensorflow==2.1.0\nyoung==1\n", None, None),
        ("tensorflow>=1.3,<3\nlib>=1\n", None, None),
    ],
    ids=["commit", "pins", "lower bound", "edited since", "freeze", "young commit", "young pin", "open ranges"],
)
def test_an_old_project_is_dated_by_its_evidence(dated, requirements, committed, as_of):
    dated.write("r.txt", requirements)
    if committed:
        commit(dated.project, committed, "r.txt")
    imported = Imported(dated("init", "--from", "r.txt", "--json"), dated.project)
    assert imported["as_of"] == imported.result.json["import"]["as_of"] == as_of
    assert (f"as of {as_of}" in imported.notes) == bool(as_of)


def test_an_upper_bound_dates_a_file_by_the_newest_release_within_it(catalog):
    assert import_here({"r.txt": "tensorflow<2.11\n"})["as_of"] == days_after(
        catalog.of("tensorflow").date_of("2.10.0"), 45
    )


def test_a_release_from_the_command_line_does_not_date_a_file():
    assert import_here({"r.txt": "tensorflow\n"}, "--tf", "2.10")["as_of"] is None


@pytest.mark.parametrize(("option", "as_of"), [("2019-04-01", "2019-04-01"), ("none", None)])
def test_the_command_line_overrides_the_evidence(option, as_of):
    assert import_here({"r.txt": "tensorflow==1.13.1\n"}, "--as-of", option)["as_of"] == as_of


@pytest.mark.parametrize(("present", "as_of"), [("2023-01-01", "2023-01-01"), ("2019-01-01", "2020-02-22")])
def test_the_manifests_date_stays_unless_it_is_too_early(present, as_of):
    write_files(Path(), {MANIFEST: f'[environments.tf-gpu]\nas_of = "{present}"\n'})
    assert import_here({"r.txt": "tensorflow==2.1.0\n"})["as_of"] == as_of


def test_an_index_that_fails_leaves_the_project_undated(dated, registry):
    registry.password = "a:b"
    dated.write("r.txt", "tensorflow==2.1.0\nlib==1.0\n")
    imported = Imported(dated("init", "--from", "r.txt", "--json"), dated.project)
    assert imported["as_of"] is None and "no date could be found" in imported.notes


@pytest.fixture
def repository(tmp_path):
    """Its r.txt was last changed in 2020, and another file in 2024."""
    write_files(tmp_path, {"r.txt": FROZEN, "train.py": ""})
    commit(tmp_path, "2020-05-01", "r.txt")
    commit(tmp_path, "2024-05-01", "train.py")
    return tmp_path


def test_without_an_index_the_files_own_commit_dates_it(repository):
    assert import_here({"r.txt": FROZEN})["as_of"] == "2020-05-01"


def test_a_shallow_clone_gives_no_day(repository):
    subprocess.run(["git", "clone", "--depth=1", repository.as_uri(), "clone"], check=True, capture_output=True)
    assert last_commit_day([repository / "clone" / "r.txt"]) == ""
