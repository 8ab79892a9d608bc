"""A name means the project's environment, and else the only one of that name in the home."""

from pathlib import Path

from tests.support.registry import PYTHON
from tests.support.scenarios import scenario


@scenario
def twice(locked):
    """The same lock, installed for the project and for a copy of it in `other`."""
    locked.other = locked.copy_project()
    locked.install()
    locked.install(cwd=locked.other)
    return locked


def test_outside_a_project_the_only_environment_of_that_name_is_used(installed, tmp_path):
    assert installed.prefix(cwd=tmp_path) == installed.prefix()


def test_a_copy_of_the_project_does_not_get_the_originals_environment(installed):
    assert "envbuilder install" in installed("run", "--", "true", cwd=installed.copy_project(), status=1).said


def test_outside_a_project_an_ambiguous_name_lists_the_projects(twice, tmp_path):
    listed = twice("run", "tf-gpu", "--", "true", cwd=tmp_path, status=2).err
    assert str(twice.other) in listed and str(twice.project) in listed


def test_two_environments_share_their_files(twice):
    library = f"lib/python{PYTHON}/site-packages/nvidia/cublas/lib/libcublas.so.12"
    first, second = (Path(row["prefix"], library) for row in twice.environments())
    assert first.samefile(second)


def test_an_environment_of_a_later_format_is_refused_by_name(installed):
    (state,) = installed.store.glob("envs/*/state.json")
    state.write_text(state.read_text().replace('"version": 1', '"version": 2'))
    assert "environment format 2" in installed("run", "--", "true", status=2).said


@scenario
def moved_with_a_link(installed):
    """A project that was renamed, and used while a link stood at its old path, `old`. That link is gone again."""
    installed.old = installed.project
    installed.rename_project()
    installed.old.symlink_to(installed.project)
    installed.through_the_link = installed.install()
    installed.old.unlink()
    return installed


def test_a_project_that_left_a_link_behind_keeps_its_environment(moved_with_a_link):
    assert moved_with_a_link.through_the_link.changed is False


def test_it_keeps_it_once_the_link_is_gone(moved_with_a_link):
    assert [row["orphaned"] for row in moved_with_a_link.environments()] == [False]
    assert moved_with_a_link.can_import()


def test_a_new_project_at_the_old_path_cannot_remove_it(moved_with_a_link):
    newcomer = moved_with_a_link.copy_project(moved_with_a_link.old)
    assert moved_with_a_link("remove", "--json", cwd=newcomer, status=1).code == "not-installed"


def test_a_new_project_at_the_old_path_gets_an_environment_of_its_own(moved_with_a_link):
    newcomer = moved_with_a_link.copy_project(moved_with_a_link.old)
    assert moved_with_a_link.install(cwd=newcomer).changed is True
    assert len(moved_with_a_link.environments()) == 2
