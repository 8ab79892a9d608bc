"""A home that another user made, or that cannot be written to."""

import pytest

from tests.support.scenarios import scenario
from tests.support.wrappers import as_second_user, read_only


@scenario
def second_user(installed):
    """Someone who may read another's home. `theirs` is the build in it, and `as_such` makes a command theirs."""
    installed.theirs, installed.as_such = installed.prefix(), {"wrapper": as_second_user(installed.store, "go=rX")}
    return installed


@scenario
def with_a_build_of_their_own(second_user):
    second_user.create("--with", "pandas", **second_user.as_such)
    return second_user


def test_a_second_user_runs_what_is_there(second_user):
    assert second_user.install(**second_user.as_such).changed is False
    assert second_user.prefix(**second_user.as_such) == second_user.theirs


def test_a_second_user_cannot_remove_it(second_user):
    assert second_user("remove", "--json", status=1, **second_user.as_such).code == "access-denied"


@pytest.mark.slow
def test_a_second_user_builds_their_own(with_a_build_of_their_own, user):
    assert user.can_import("pandas", **user.as_such)


@pytest.mark.slow
def test_a_second_user_removes_only_their_own(with_a_build_of_their_own, user):
    user("clean", **user.as_such)
    user("remove", **user.as_such)
    assert user.prefix(**user.as_such) == user.theirs


def test_a_second_user_is_told_who_has_closed_a_home_to_them(installed):
    listed = installed("list", wrapper=as_second_user(installed.store, "go="))
    assert listed.shown_codes == ["home-unreadable"] and "nobody" in listed.out
    assert "no environments" not in listed.said


@pytest.mark.slow
def test_a_second_user_builds_beside_what_is_closed_to_them(installed):
    wrapper = as_second_user(installed.store, "go=")
    installed.install(wrapper=wrapper)
    assert installed.can_import(wrapper=wrapper)


@pytest.fixture
def on_a_read_only_home(installed):
    return {"wrapper": read_only(installed.home)}


def test_a_program_in_a_read_only_home_gets_caches_that_it_can_write(on_a_read_only_home, user):
    code = (
        "import os, six; print([os.access(os.environ[n], os.W_OK) for n in ('CUDA_CACHE_PATH', 'PYTHONPYCACHEPREFIX')])"
    )
    assert user.python(code, **on_a_read_only_home) == "[True, True]"


def test_an_install_with_nothing_to_do_needs_no_writing(on_a_read_only_home, user):
    assert user.install(**on_a_read_only_home).changed is False


def test_a_build_in_a_read_only_home_names_the_variable_that_helps(on_a_read_only_home, user):
    assert "ENVBUILDER_HOME" in user.install("--rebuild", status=1, **on_a_read_only_home).error
