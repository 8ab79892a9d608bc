"""The folder of locks: replaced whole, and never over what someone else put there."""

import pytest

from tests.support.scenarios import scenario
from tests.support.user import ENVIRONMENT_FILE, LOCK


@scenario
def edited(locked):
    """A lock in which a version was changed by hand. `original` is its text before that."""
    locked.original = locked.read(LOCK)
    locked.replace(LOCK, "version: 2.2.0", "version: 2.2.1")
    return locked


def test_create_does_not_replace_an_edited_lock(edited):
    refused = edited.create(status=1)
    assert (refused.code, refused.requests) == ("lock-edited", [])


def test_lock_replaces_an_edited_lock_and_keeps_a_copy(edited):
    edited("lock")
    assert edited.read(LOCK) == edited.original and "2.2.1" in edited.read(f"{LOCK}.edited")


@pytest.mark.parametrize("name", [LOCK, ENVIRONMENT_FILE])
def test_a_comment_is_no_edit(locked, name):
    locked.append(name, "# my note\n")
    assert locked("lock", "--check", "--json").codes() == []


@pytest.mark.parametrize("name", [LOCK, ENVIRONMENT_FILE])
def test_a_comment_is_kept_in_a_copy_when_the_lock_changes(locked, name):
    locked.append(name, "# my note\n")
    locked("add", "pandas")
    assert [file for file, content in locked.tree().items() if b"my note" in content] == [f"{name}.edited"]


def test_a_file_of_the_users_under_one_of_our_names_is_never_replaced(project):
    project.write(ENVIRONMENT_FILE, "name: mine\n")
    before = project.tree()
    assert (project.create(status=1).code, project.tree()) == ("file-in-the-way", before)


def test_a_file_of_the_users_beside_the_locks_stays(project):
    project.write("locks/tf-gpu/notes.txt", "name: mine\n")
    project("lock")
    assert project.read("locks/tf-gpu/notes.txt") == "name: mine\n"


def test_a_conflicted_lock_is_not_replaced_unasked(locked):
    locked.append(LOCK, "<<<<<<< HEAD\n")
    assert locked("lock", "--json", status=2).code == "merge-conflict"


@pytest.mark.parametrize("place", ["package:\n", "optional: false\n"])
def test_upgrade_replaces_a_conflicted_lock_whatever_its_folder_is_called(locked, place):
    locked.rename_project("information-retrieval")  # which holds the word "format"
    original = locked.read(LOCK)
    locked.replace(LOCK, place, f"{place}<<<<<<< HEAD\n")
    locked("lock", "--upgrade")
    assert locked.read(LOCK) == original


def test_locks_that_are_pulled_during_a_command_stay(locked, registry):
    pulled = {name: content for name, content in locked.tree().items() if name.startswith("locks/")}
    locked("add", "colorama")
    registry.at_next_request(lambda: [locked.write(name, content) for name, content in pulled.items()])
    assert locked("add", "pandas", "--json", status=1).code == "file-changed"
    assert pulled.items() <= locked.tree().items()


def test_locks_are_recovered_after_a_kill_between_two_renames(locked):
    before = locked.tree()
    (locked.project / "locks/tf-gpu").rename(locked.project / "locks/.tf-gpu.old")
    locked("lock", "--check")
    assert locked.tree() == before
