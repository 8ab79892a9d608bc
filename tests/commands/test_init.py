"""init: a manifest and make files, beside what the project already has. Real make runs them."""

import shlex
import subprocess
import sys

import pytest

from tests.support.files import wait_for_a_later_time
from tests.support.registry import PYTHON
from tests.support.result import Result
from tests.support.scenarios import scenario
from tests.support.user import LOCK, MANIFEST

OWN_MAKEFILE = b"# caf\xe9\nall:\n\t@echo mine\ncheck lint: all\n\t@echo my check"


def make(user, *goals, status=0):
    settings = [f"ENVBUILDER={shlex.quote(sys.executable)} -m envbuilder", "ENVBUILDER_FLAGS=--no-verify"]
    done = subprocess.run(
        ["make", *settings, *goals], cwd=user.project, env=user.variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return Result(done.returncode, done.stdout, done.stderr)


@scenario
def initialised(user):
    user.rename_project("my project")
    user("init", "--python", PYTHON)
    return user


@scenario
def made(initialised):
    make(initialised, "env")
    return initialised


def test_make_check_fails_while_there_is_no_lock(initialised):
    assert "lock-stale" in make(initialised, "check", status=2).shown_codes


def test_make_env_locks_and_installs(made):
    assert LOCK in made.tree() and made.can_import()


def test_make_check_passes_once_there_is_a_lock(made):
    assert make(made, "check").shown_codes == []


@pytest.mark.slow
def test_make_env_does_nothing_the_second_time(made):
    assert "envbuilder lock" not in make(made, "env").out
    assert len(made.builds()) == 1


@pytest.mark.slow
def test_make_env_follows_the_manifest(made):
    wait_for_a_later_time(made.folder)
    made.append(MANIFEST, 'pip = ["pandas"]\n')
    assert "+ pandas" in make(made, "env").out
    assert made.can_import("pandas")


@pytest.mark.slow
def test_make_env_installs_again_after_remove(made):
    made("remove")
    make(made, "env")
    assert made.can_import()


@pytest.mark.slow
def test_make_env_installs_again_in_a_renamed_project(made):
    made.rename_project()
    make(made, "env")
    assert [row["project"] for row in made.environments() if not row["orphaned"]] == [str(made.project)]


def test_make_verify_fails_without_a_gpu(made):
    assert "GPU not verified" in make(made, "verify", status=2).said


@scenario
def beside_own_files(user):
    """`init` in a project that has a Makefile and a Dockerfile."""
    user.rename_project("my project")
    user.write("Makefile", OWN_MAKEFILE)
    user.write("Dockerfile", "FROM mine\n")
    return user("init", "--github", "--docker")


def test_the_users_files_keep_their_bytes(beside_own_files, user):
    files = user.tree()
    assert files["Makefile"].startswith(OWN_MAKEFILE) and files["Dockerfile"] == b"FROM mine\n"


def test_the_users_goals_stay_theirs(beside_own_files, user):
    assert (make(user).out, make(user, "check").out) == ("mine\n", "mine\nmy check\n")


def test_a_goal_that_was_taken_is_offered_under_another_name(beside_own_files):
    assert "`envbuilder-check`" in beside_own_files.out


def test_a_file_that_was_left_alone_is_named(beside_own_files):
    assert "Dockerfile is yours" in beside_own_files.said


def test_twice_is_once(beside_own_files, user):
    once = user.tree()
    assert (user("init", "--github", "--docker", "--json").json["files"], user.tree()) == ([], once)
