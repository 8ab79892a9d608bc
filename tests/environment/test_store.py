"""A home knows itself by identity: through a link, moved or copied, it touches only what it made."""

import os

import pytest

from tests.support.files import copy_exactly
from tests.support.marks import first_by_default
from tests.support.scenarios import scenario


def at(home):
    return {"ENVBUILDER_HOME": str(home)}


def copy_of_home(user, name="copy"):
    """The variables of a user whose home is a copy of this one's."""
    return at(copy_exactly(user.variables["ENVBUILDER_HOME"], user.folder / name))


def move_home(user):
    user.variables |= at(user.store.rename(user.folder / "moved"))
    return user


@scenario
def through_a_link(locked):
    """An environment that was installed with `linked`, which names the home through a link."""
    (locked.folder / "link").symlink_to(locked.store)
    locked.linked = at(locked.folder / "link")
    locked.install(env=locked.linked)
    return locked


def test_two_spellings_of_a_home_are_one_home(through_a_link):
    assert through_a_link.install().changed is False


def test_cleaning_by_the_other_spelling_keeps_the_current_build(through_a_link):
    through_a_link("clean")
    assert through_a_link.can_import() and through_a_link.can_import(env=through_a_link.linked)


def test_cleaning_through_the_link_takes_only_the_earlier_build(through_a_link):
    through_a_link.install("--rebuild")
    through_a_link("clean", env=through_a_link.linked)
    assert through_a_link.can_import() and len(through_a_link.builds()) == 1


@scenario(params=first_by_default(1, ["with --prefix", "in the home"]))
def copy_was_used(locked, param):
    """A home with two builds, `own_builds`, was copied. The copy was cleaned, installed into and emptied."""
    locked.install(*(["--prefix", "env"] if param == "with --prefix" else []))
    locked.install("--rebuild")
    locked.own_builds = [*locked.builds(), *locked.project.glob(".env.envbuilder/g[0-9]")]
    copy = copy_of_home(locked)
    locked("clean", env=copy)
    locked.install(env=copy)
    locked.build_of_the_copy = locked.prefix(env=copy)
    locked("remove", env=copy)
    return locked


@pytest.mark.slow
def test_a_copy_of_a_home_builds_and_removes_within_itself(copy_was_used):
    assert copy_was_used.build_of_the_copy.is_relative_to(copy_was_used.folder / "copy")
    assert list(copy_was_used.folder.glob("copy/envs/*")) == []


@pytest.mark.slow
def test_a_copy_of_a_home_never_touches_the_original(copy_was_used):
    assert [build.exists() for build in copy_was_used.own_builds] == [True, True]
    assert copy_was_used.install().changed is False


def test_a_moved_build_is_not_verified(installed):
    assert move_home(installed)("verify", "--json", status=1).code == "environment-moved"


def test_a_moved_build_is_not_run_and_the_way_out_is_named(installed):
    assert "envbuilder install" in move_home(installed)("run", "--", "true", status=1).said


@scenario
def installed_after_a_move(installed):
    return move_home(installed).install()


def test_a_moved_home_builds_again_from_its_cache_and_says_why(installed_after_a_move):
    assert "environment-moved" in installed_after_a_move.codes() and installed_after_a_move.requests == []


def test_cleaning_a_moved_home_leaves_one_whole_build_and_nothing_at_the_old_path(installed_after_a_move, user):
    user("clean")
    assert user.can_import() and len(list(user.folder.glob("moved/envs/*/g[0-9]"))) == 1
    assert not user.store.exists()


@pytest.mark.slow
def test_a_moved_home_keeps_its_builds_elsewhere(placed):
    assert move_home(placed).install().changed is False


def test_a_moved_home_can_remove_its_builds_elsewhere(placed):
    move_home(placed).install()
    placed("remove")
    assert sorted(path.name for path in placed.project.iterdir()) == ["envbuilder.toml", "locks"]


def test_a_copy_of_a_moved_home_leaves_its_builds_elsewhere(placed):
    move_home(placed).install()
    placed("remove", env=copy_of_home(placed))
    assert placed.can_import()


@pytest.mark.slow
def test_a_copy_of_a_moved_home_leaves_its_kernel(placed):
    move_home(placed).create("--kernel")
    placed("remove", env=copy_of_home(placed))
    assert list(placed.home.glob(".local/share/jupyter/kernels/*/kernel.json"))


@pytest.mark.slow
def test_builds_whose_home_cannot_be_told_are_spared_by_a_copy_and_removed_by_the_original(locked, user):
    """As release 1 left them with --prefix and ENVBUILDER_CACHE."""
    user.install("--prefix", "env", env={"ENVBUILDER_CACHE": str(user.folder / "elsewhere")})
    (user.project / ".env.envbuilder/.envbuilder-owner.json").unlink()
    copy = copy_of_home(user)
    os.utime(next(user.folder.glob("copy/envs/*/state.json")), (0, 0))  # as if it had been copied some time later
    user.install(env=copy)
    user("remove", env=copy)
    assert (user.project / "env/bin/python").exists()
    user("remove")
    assert not os.path.lexists(user.project / "env")
