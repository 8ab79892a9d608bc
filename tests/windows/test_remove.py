"""remove, where a file that is open cannot be deleted."""

import subprocess
import time

import pytest

from tests.support.wine import windows_path

pytestmark = pytest.mark.windows

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
JOB = "import os, sys; held = open(os.__file__); print(flush=True); input(); import csv; print('whole')"


@pytest.fixture
def owner(small, wine, tmp_path):
    """Another user, with an install of the small environment."""
    user = wine.user(tmp_path.name, small.variables)
    small.copy_project(user.project)
    user.install()
    return user


def finish(program):
    output = program.communicate(b"\n")[0]
    time.sleep(1)  # Wine closes a program's files a moment after it has ended
    return output.strip()


@pytest.mark.parametrize("started", ["by run", "directly"])
def test_a_build_is_spared_until_its_program_has_ended(owner, started):
    if started == "by run":
        job = owner.start("run", "--", "python", "-c", JOB, stdin=subprocess.PIPE)
    else:
        job = subprocess.Popen(["wine", owner.builds()[0] / "python.exe", "-c", JOB], env=owner.variables, **PIPES)
    job.stdout.readline()
    assert (owner("remove", "--json").codes(), owner.environments()) == (["build-in-use"], [])
    assert finish(job) == b"whole"
    owner("clean", "--keep-cache")
    assert list(owner.store.glob("envs/*")) == []


def test_a_removal_that_an_open_file_stopped_is_finished_by_the_next(owner, wine):
    holding = f"held = open({windows_path(owner.builds()[0] / 'Lib/os.py')!r}); print(flush=True); input()"
    editor = subprocess.Popen(["wine", wine.python / "python.exe", "-c", holding], env=owner.variables, **PIPES)
    editor.stdout.readline()
    refused = owner("remove", "--json", status=1)
    assert (refused.code, owner.environments()) == ("access-denied", []) and "close" in refused.error
    finish(editor)
    owner("remove")
    assert list(owner.store.glob("envs/*")) == []
