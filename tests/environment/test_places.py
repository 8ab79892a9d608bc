"""--prefix: builds outside the home, which never take the place of anything else."""

import subprocess

import pytest

from tests.support.scenarios import scenario


def test_the_prefix_is_the_path_that_was_asked_for(locked):
    place = locked.folder / "disk/env"
    assert locked.create("--prefix", place).json["prefix"] == str(place)


@pytest.mark.parametrize("taken", ["precious", "precious/data.txt", "link"])
def test_a_folder_file_or_link_of_the_users_is_not_taken_even_by_force(locked, taken):
    (locked.project / "link").symlink_to(locked.write("precious/data.txt", "mine").parent)
    assert locked.create("--force", "--prefix", taken, status=2).code == "path-taken"
    assert locked.read("precious/data.txt") == "mine"


@pytest.mark.parametrize("has_its_link", [True, False])
def test_another_projects_prefix_is_not_taken(placed, has_its_link):
    other = placed.folder / "other"
    other.mkdir()
    subprocess.run(["cp", "-r", "envbuilder.toml", "locks", other], cwd=placed.project, check=True)
    if not has_its_link:
        (placed.project / "env").unlink()
    assert placed.install("--prefix", placed.project / "env", cwd=other, status=2).code == "path-taken"


@pytest.fixture
def replaced(placed):
    """The user has put a folder of their own where our link was."""
    (placed.project / "env").unlink()
    placed.write("env/mine", "")
    return placed


def test_a_link_that_the_user_replaced_is_not_written_over(replaced):
    assert replaced.create(status=1).code == "file-in-the-way"


def test_a_link_that_the_user_replaced_is_not_removed(replaced):
    replaced("remove")
    assert (replaced.project / "env/mine").exists()


def test_builds_in_the_project_are_ignored_by_git(placed):
    listed = subprocess.check_output("git init -q && git add -A && git ls-files", shell=True, cwd=placed.project)
    assert b"envbuilder.toml" in listed and b".env.envbuilder" not in listed


@scenario
def installed_after_a_rename(placed):
    placed.rename_project()
    return placed.install("--prefix", "env")


def test_a_prefix_in_the_project_follows_a_rename(installed_after_a_rename, user):
    assert installed_after_a_rename.json["prefix"] == str(user.project / "env")


def test_cleaning_away_the_orphan_leaves_the_renamed_projects_build(installed_after_a_rename, user):
    user("clean", "--orphans")
    assert user.can_import() and len(list(user.project.glob(".env.envbuilder/g[0-9]"))) == 1
