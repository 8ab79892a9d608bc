"""`install --no-local` needs only the locks, and a later install adds the project's own packages to that build."""

import shutil

import pytest

from tests.support.local import make_package
from tests.support.scenarios import scenario


@scenario
def without_code(project):
    """A project with two local packages, whose code came only after an install from its locks alone."""
    make_package(project.project, "own")
    make_package(project.project / "libs/near", "near")
    project("add", "-e", ".", "./libs/near")
    whole = project.project.rename(project.folder / "whole")
    shutil.copytree(whole / "locks", project.project / "locks")
    project.first = project("install", "--no-local", "--json")
    shutil.copytree(whole, project.project, dirs_exist_ok=True)
    return project


def test_what_the_local_packages_need_is_installed_and_they_are_not(without_code):
    code = "import importlib.util, pandas; print(importlib.util.find_spec('own'), importlib.util.find_spec('near'))"
    assert without_code.python(code, cwd=without_code.project / "locks") == "None None"


def test_a_build_that_lacks_them_is_not_verified_and_run_says_what_it_lacks(without_code):
    assert set(without_code.first.steps.values()) <= {"skipped"}
    assert without_code.warning_of_run().shown_codes == ["environment-behind"]


def test_the_next_install_adds_them_in_place_with_no_download(without_code):
    builds = without_code.builds()
    without_code("clean")
    completed = without_code.install()
    assert (completed.requests, completed.json["changed"], without_code.builds()) == ([], True, builds)
    assert without_code.can_import("own, near", cwd=without_code.project / "locks")
    assert without_code.warning_of_run().err == ""
    assert without_code.install().json["changed"] is False


@pytest.mark.slow
def test_a_package_that_fails_to_build_costs_no_more_than_itself(without_code):
    builds, backend = without_code.builds(), without_code.read("backend.py")
    without_code.write("backend.py", "raise SystemExit(1)")
    without_code.install(status=1)
    without_code.write("backend.py", backend)
    without_code.install()
    assert without_code.builds() == builds and without_code.can_import("near")


@pytest.mark.slow
def test_a_lock_with_no_local_package_is_verified_at_once(provable):
    provable("lock")
    assert provable("install", "--no-local", "--json").steps["convolution"] == "passed"
