"""remove: deletes only what envbuilder made."""

from tests.support.files import write_files
from tests.support.scenarios import scenario
from tests.support.user import LOCK


@scenario
def removed(locked):
    """An environment on another disk, which held a link to the user's data, was removed."""
    data = locked.write("precious/data.txt", "mine").parent
    locked.install("--prefix", locked.folder / "disk/env")
    (locked.folder / "disk/env/data").symlink_to(data)
    locked("remove", "tf-gpu")
    return locked


def test_nothing_of_the_environment_is_left(removed):
    assert (list((removed.folder / "disk").iterdir()), removed.environments()) == ([], [])


def test_a_link_in_the_environment_is_not_followed(removed):
    assert removed.read("precious/data.txt") == "mine"


def test_the_locks_stay(removed):
    assert LOCK in removed.tree()


def test_a_path_is_not_taken_for_a_name(installed):
    assert installed("remove", "../project", "--json", status=2).code == "bad-input"


def test_from_outside_a_project_it_does_not_guess(installed, tmp_path):
    assert installed("remove", "--json", cwd=tmp_path, status=2).code == "environment-ambiguous"


def test_another_projects_environment_goes_by_its_id(installed, tmp_path):
    (row,) = installed.environments()
    installed("remove", row["id"], cwd=tmp_path)
    assert installed.environments() == []


def test_after_clean_and_remove_only_the_users_own_files_are_in_the_home(installed):
    (folder,) = installed.store.glob("envs/*")
    cached = ["conda/envs/thesis/a", "conda/pkgs/a-1-0/info/index.json", "conda/b-1-0/a", "uv/notes", "repodata/a.json"]
    theirs = [*(f"cache/{name}" for name in cached), f"envs/{folder.name}/notes", "envs/x/g1/a"]
    write_files(installed.store, dict.fromkeys(theirs, "mine"))
    installed("clean")
    installed("remove")
    left = installed.tree(installed.store)
    assert set(theirs) <= set(left)
    assert [name for name, content in left.items() if len(content) > 200] == []
