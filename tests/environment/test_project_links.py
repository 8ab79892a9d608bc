"""The link in the project leads to the current build, stays out of git, and never takes another's place."""

import os
import shutil

import pytest

from envbuilder.environment import project_links
from envbuilder.environment.store import Environment
from envbuilder.project.manifest import find_manifest
from envbuilder.system import git_ignore
from tests.support.files import write_files
from tests.support.real import sh
from tests.support.user import MANIFEST
from tests.support.wrappers import read_only

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Wine has no junctions")


def git(folder, *arguments):
    return sh("git", "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments, cwd=folder)


def untracked(folder):
    return git(folder, "status", "--porcelain", "--untracked-files=all")


def links_in(folder):
    return {path.name: path.readlink().name for path in folder.iterdir() if path.is_symlink()}


def test_it_leads_to_the_stable_path_and_goes_with_the_environment(installed):
    result = installed.install().json
    assert (result["link"], os.readlink(result["link"])) == (str(installed.project / ".venv"), result["prefix"])
    installed("remove")
    assert links_in(installed.project) == {}


def test_a_repository_that_is_made_after_create_ignores_it(installed):
    git(installed.project, "init")
    assert MANIFEST in untracked(installed.project) and ".venv" not in untracked(installed.project)


def test_anothers_venv_is_left_alone_and_the_summary_says_so(installed):
    (installed.project / ".venv").unlink()
    installed.write(".venv/pyvenv.cfg", "mine")
    assert ".conda/bin/python (.venv is another" in installed("create", "--no-verify").said
    installed("remove")
    assert installed.read(".venv/pyvenv.cfg") == "mine" and links_in(installed.project) == {}


@pytest.mark.slow
def test_a_read_only_project_installs_without_it(locked):
    assert locked.install(wrapper=read_only(locked.project)).json["link"] is None


@pytest.mark.slow
def test_prefix_may_take_its_place(installed):
    assert installed.install("--prefix", ".venv").json["link"] is None
    assert links_in(installed.project) == {".venv": "g2"}


@pytest.fixture
def root(tmp_path):
    return write_files(tmp_path / "a [b] *project", {MANIFEST: "[environments.tf-gpu]\n[environments.old]\n"})


def mended(root, name="tf-gpu", groups=("",)):
    """Return an environment with a stable path for each group, once its links in the project are mended."""
    environment = Environment.of(root, name)
    for group in groups:
        environment.link(group).mkdir(parents=True, exist_ok=True)
        environment.state.current[group] = environment.folder / "g1"
    environment.state.links = list(environment.folder.glob("current*"))
    environment.save()
    project_links.mend(environment, find_manifest(root))
    return environment


def test_only_the_default_environment_gets_the_usual_name(root):
    old, _ = mended(root, "old"), mended(root)
    assert set(links_in(root)) == {".venv", ".venv-old"}
    project_links.remove(old)
    assert set(links_in(root)) == {".venv"}


@pytest.mark.parametrize("target", ["elsewhere", "/gone/current", "/home/envs/other-0123abcd/current"])
def test_a_link_of_the_users_own_stays_even_if_it_dangles(root, target):
    (root / ".venv").symlink_to(target)
    project_links.remove(mended(root))
    assert os.readlink(root / ".venv") == target


def test_it_gives_way_once_the_project_uses_a_tool_that_would_take_it_over(root):
    mended(root)
    (root / "uv.lock").touch()
    mended(root)
    assert links_in(root) == {".conda": "current"}


def test_a_copy_of_the_project_gets_its_own(root):
    original = mended(root)
    copy = shutil.copytree(root, root.with_name("copy"), symlinks=True)
    own = mended(copy)
    assert (copy / ".venv").readlink() == own.link("") != original.link("") == (root / ".venv").readlink()


def test_of_several_stacks_none_gets_the_usual_name(root):
    mended(root, groups=["k80", "h100"])
    assert links_in(root) == {".venv-tf-gpu-k80": "current-k80", ".venv-tf-gpu-h100": "current-h100"}


def test_a_second_stack_does_not_move_the_link(root):
    mended(root, groups=["k80"])
    mended(root, groups=["h100"])
    assert links_in(root) == {".venv": "current-k80", ".venv-tf-gpu-h100": "current-h100"}


def test_it_follows_when_the_locks_are_split_anew(root):
    environment = mended(root)
    environment.state.current.clear()
    environment.save()
    mended(root, groups=["k80"])
    assert links_in(root) == {".venv": "current-k80"}


@pytest.mark.parametrize("checkout", ["repository", "worktree"])
def test_git_ignores_it_and_no_tracked_file_changes(tmp_path, checkout):
    repository = write_files(tmp_path / "repository", {".gitignore": ".venv/\n", "a [b] */file": ""})
    for command in (["init"], ["add", "."], ["commit", "-m", "first"], ["worktree", "add", "../worktree"]):
        git(repository, *command)
    link = tmp_path / checkout / "a [b] *" / ".venv"
    link.symlink_to(tmp_path)
    assert ".venv" in untracked(link.parent)
    for _ in range(2):
        git_ignore.exclude_locally(link)
        git_ignore.ignore_in_future_repository(link)
    assert untracked(link.parent) == "" and (repository / ".git/info/exclude").read_text().count(".venv") == 1
