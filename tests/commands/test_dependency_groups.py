"""Dependency groups: solved together, stored as conda-lock's categories, and left out at install."""

from pathlib import Path

import pytest

from envbuilder.project.changes import ManifestChanges, apply_changes
from envbuilder.project.manifest import find_manifest
from tests.support.archives import wheel
from tests.support.files import write_files
from tests.support.locks import as_conda_lock_reads
from tests.support.packages import NEWEST_RELEASE
from tests.support.scenarios import scenario
from tests.support.user import LOCK, MANIFEST

GROUPS = """pip = ["app"]
[environments.tf-gpu.dependency-groups]
dev = ["tester", "conda:tool"]
Docs = ["writer"]
"""
FOLLOWING = 'version = 2\n[environments.tf-gpu]\nfollow = "pyproject.toml"\n'
PYPROJECT = """[project]
name = "x"
dependencies = ["tensorflow", "app"]
[dependency-groups]
Unit_Tests = ["tester"]
dev = [{include-group = "unit-tests"}, "writer", "tensorflow-cpu"]
"""


@scenario
def grouped(project, registry):
    """`tester` shares `common` with the project's own `app`, and `plugin` with the other group."""
    for name, needs in {"app": ["common"], "tester": ["common", "plugin"], "writer": ["plugin"]}.items():
        registry.add_wheel(name, "1.0", needs)
    registry.add_wheel("common", "1.0")
    registry.add_wheel("plugin", "1.0")
    project.append(MANIFEST, GROUPS)
    project("lock")
    return project


@scenario
def without_dev(grouped):
    grouped.install("--no-group", "dev")
    return grouped


def categories(user):
    packages = as_conda_lock_reads(user.project / LOCK).package
    return {package.name: package.categories for package in packages if package.categories != {"main"}}


def present(user):
    names = {path.stem for path in user.site_packages().glob("*.py")}
    return names & {"app", "common", "tester", "writer", "plugin"}


@pytest.mark.slow
def test_stock_conda_lock_reads_the_groups_as_categories(grouped):
    assert categories(grouped) == {"tester": {"dev"}, "tool": {"dev"}, "writer": {"docs"}, "plugin": {"dev", "docs"}}


@pytest.mark.slow
def test_a_group_is_left_out_but_for_what_others_need_and_nothing_is_behind(without_dev):
    assert present(without_dev) == {"app", "common", "writer", "plugin"}
    assert not (without_dev.prefix() / "share/tool.txt").exists()
    assert without_dev.warning_of_run().err == ""
    assert not without_dev.install().changed


@pytest.mark.parametrize("flag", ["--no-group", "--group"])
def test_an_unknown_group_is_refused_with_the_near_one(grouped, flag):
    refused = grouped.install(flag, "doc", status=2)
    assert (refused.code, refused.json["hint"], grouped.builds()) == (
        "dependency-group-unknown",
        "did you mean 'docs'?",
        [],
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--all-groups"], {"tester", "writer", "plugin"}),
        (["--no-groups"], set()),
        (["--group", "dev"], {"tester", "plugin"}),
        (["--rebuild"], {"writer", "plugin"}),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_another_choice_replaces_the_remembered_one(without_dev, flags, expected):
    assert without_dev.install(*flags).changed
    assert present(without_dev) == {"app", "common", *expected}


@pytest.mark.slow
def test_add_and_sync_keep_the_choice(without_dev):
    without_dev("add", "pandas", "--no-verify")
    without_dev("add", "ipykernel", "--group", "dev", "--no-install")
    without_dev("run", "--sync", "--no-verify", "--", "true")
    assert without_dev.can_import("pandas") and "tester" not in present(without_dev)
    assert not (without_dev.site_packages() / "ipykernel.py").exists()


@pytest.mark.slow
def test_no_groups_also_holds_for_a_group_that_comes_later(installed):
    assert not installed.install("--no-groups").changed
    installed("add", "pandas", "--group", "dev", "--no-verify")
    assert "pandas-2.0" in installed.read(LOCK) and not (installed.site_packages() / "pandas.py").exists()


@pytest.mark.slow
def test_only_the_installed_groups_are_imported(provable, registry):
    registry.add_wheel("broken", "1.0", content={"broken.py": "raise ImportError('no')"})
    provable("add", "pandas")
    provable("add", "broken", "--group", "dev")
    assert provable("install", "--no-group", "dev", "--json").steps["imports"] == "passed"
    assert provable("install", "--all-groups", "--json", status=None).steps["imports"] == "warning"


@pytest.mark.slow
def test_moving_a_package_between_groups_makes_the_lock_stale(grouped):
    grouped.replace(MANIFEST, '["app"]', '["app", "writer"]')
    grouped("lock", "--check", status=1)
    grouped("lock")
    assert categories(grouped) == {"tester": {"dev"}, "tool": {"dev"}}


@pytest.mark.slow
def test_a_local_package_and_what_it_needs_follow_their_group(project, registry):
    registry.add_wheel("common", "1.0")
    filename, data = wheel("mine", "1.0", ["common"])
    project.write(f"wheels/{filename}", data)
    project("add", f"./wheels/{filename}", "--group", "dev")
    assert categories(project) == {"common": {"dev"}}
    project.install("--no-groups")
    assert not list(project.site_packages().glob("mine*")) and project.warning_of_run().err == ""
    project.install("--all-groups")
    assert project.can_import("mine, common")


@pytest.mark.slow
def test_what_pip_needs_of_a_groups_conda_package_is_always_installed(project):
    project("add", "--conda", "six", "--group", "dev")
    assert categories(project) == {}  # TensorFlow needs it


@pytest.mark.slow
def test_a_cpu_lock_has_the_same_groups(grouped, registry):
    registry.add_wheel("tensorflow-cpu", NEWEST_RELEASE, ["numpy>=1.20", "six"])
    grouped("lock", "--gpu", "none")
    assert grouped("packages", "--json").pins["cuda"]
    grouped.install("--target", "cpu", "--no-group", "dev")
    assert present(grouped) == {"app", "common", "writer", "plugin"}
    [six] = grouped("why", "six", "--json").json["packages"]  # of the installed lock
    assert [each["name"] for each in six["needed_by"]] == ["tensorflow-cpu"]


def test_a_followed_file_gives_its_groups_with_those_that_they_include():
    write_files(Path(), {"pyproject.toml": PYPROJECT, MANIFEST: FOLLOWING})
    asked = find_manifest().spec("tf-gpu").asked
    names = {group: {each.name for each in packages.pip} for group, packages in asked.items()}
    assert names == {"main": {"app"}, "unit-tests": {"tester"}, "dev": {"tester", "writer"}}


def test_an_unknown_included_group_is_refused(cli):
    write_files(Path(), {"pyproject.toml": PYPROJECT.replace('"unit-tests"', '"unit-test"'), MANIFEST: FOLLOWING})
    assert cli("lock", "--check", "--json", status=2).json["hint"] == "did you mean 'unit-tests'?"


def test_init_does_not_call_followed_groups_left_out(cli):
    write_files(Path(), {"pyproject.toml": PYPROJECT})
    notes = " ".join(cli("init", "--json").json["notes"])
    assert "followed too: Unit_Tests, dev" in notes and "optional" not in notes


@pytest.mark.parametrize("name", ["main", "a b", ""])
def test_what_cannot_be_a_groups_name_is_refused(cli, name):
    assert cli("add", "six", "--group", name, "--json", status=2).code == "bad-input"
    assert list(Path().iterdir()) == []


def test_add_makes_the_group_and_raises_the_format():
    before = 'version = 1\n\n[environments.tf-gpu]\npip = ["six"]\n\n[targets.a]\ngpus = ["T4"]\n'
    write_files(Path(), {MANIFEST: before})
    changes = ManifestChanges.parse(packages=["six", "conda:tool"])._replace(dependency_group="dev")
    table = '[environments.tf-gpu.dependency-groups]\ndev = ["six", "conda:tool"]\n\n'
    expected = before.replace("1", "2").replace("[targets", table + "[targets")
    assert apply_changes(find_manifest(), "tf-gpu", changes).text == expected
