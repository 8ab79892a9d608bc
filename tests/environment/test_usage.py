"""A build is spared while a program runs in it."""

import subprocess
from types import SimpleNamespace

from tests.support.marks import first_by_default
from tests.support.scenarios import scenario
from tests.support.wrappers import mounted

JOB = ("-c", "print(flush=True); input(); import six; print('whole')")
CASES = [("remove", "by run"), ("clean", "directly"), ("remove", "directly"), ("clean", "by run")]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


@scenario(params=first_by_default(2, CASES))
def under_a_job(installed, param):
    """While a job ran in the first build, a second was made and `command` ran. Then the job ended."""
    (command, started), build = param, installed.prefix()
    if started == "by run":
        job = installed.start("run", "--", "python", *JOB, **PIPES)
    else:
        job = subprocess.Popen([build / "bin/python", *JOB], **PIPES)
    with job:
        job.stdout.readline()
        installed.install("--rebuild")
        # A job on another node is not among this one's processes.
        elsewhere = mounted(f"mount -t tmpfs none /proc/{job.pid}", installed.home) if started == "by run" else ()
        result = installed(command, "--json", wrapper=elsewhere)
        return SimpleNamespace(command=command, build=build, result=result, output=job.communicate(b"\n")[0])


def test_a_build_that_is_in_use_is_named_and_stays_whole(under_a_job):
    assert (under_a_job.result.codes(), under_a_job.output) == (["build-in-use"], b"whole\n")


def test_clean_takes_the_build_once_the_job_has_ended(under_a_job, user):
    assert user("clean", "--json").codes() == [] and not under_a_job.build.exists()
    left = 1 if under_a_job.command == "clean" else 0
    assert (len(list(user.store.glob("envs/*"))), len(user.environments())) == (left, left)
