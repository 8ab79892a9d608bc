"""run: a program inside the environment, with what it is owed and a word if the environment is behind."""

import shutil

import pytest

from tests.support.scenarios import scenario
from tests.support.user import LOCK, MANIFEST

SHOW_GPUS = ("--", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES")
SAY_RAN = ("--", "python", "-c", "import six; print('ran')")


def test_arguments_reach_the_program_untouched(installed):
    assert installed("run", "tf-gpu", "printf", "%s|", "--json", "$x", "--").out == "--json|$x|--|"


def test_the_programs_status_is_the_commands(installed):
    assert installed("run", "--", "sh", "-c", "exit 42", status=None).status == 42


def test_a_missing_program_has_the_shells_status(installed):
    assert "no-such-program" in installed("run", "--", "no-such-program", status=127).err


def test_gpus_are_chosen_by_number(installed):
    assert installed("run", "--gpus", "2,0", "tf-gpu", *SHOW_GPUS).out == "2,0\n"


def test_gpus_are_counted_among_those_that_a_job_was_given(installed):
    assert installed("run", "tf-gpu", "--gpus", "1", *SHOW_GPUS, env={"CUDA_VISIBLE_DEVICES": "4,6"}).out == "6\n"


def test_a_bad_choice_of_gpus_runs_nothing(installed):
    assert installed("run", "--gpus", "first", *SHOW_GPUS, status=2).out == ""


def test_a_script_that_is_not_executable_gets_the_command_that_mends_it(installed):
    installed.write("train.py", "#!/bin/sh\n")
    assert "chmod +x ./train.py" in installed("run", "--", "./train.py", status=126).said


def test_a_script_with_a_spoilt_first_line_is_pointed_to_that_line(installed):
    installed.write("train.py", "#!/bin/sh\r\n").chmod(0o755)
    assert "#!" in installed("run", "--", "./train.py", status=126).err


def test_a_program_in_the_place_of_the_name_gets_the_right_command(installed):
    assert "envbuilder run -- python train.py" in installed("run", "python", "train.py", status=2).said


def test_an_environment_that_is_up_to_date_gets_no_word(installed):
    assert installed.warning_of_run().err == ""


def test_a_changed_manifest_is_warned_of(installed):
    installed.append(MANIFEST, 'pip = ["pandas"]\n')
    assert installed.warning_of_run().shown_codes == ["lock-stale"]


def test_a_changed_lock_is_warned_of(behind):
    assert behind.warning_of_run().shown_codes == ["environment-behind"]


def test_a_branch_with_no_locks_is_warned_of(installed):
    shutil.rmtree(installed.project / "locks")
    warned = installed.warning_of_run()
    assert warned.shown_codes == ["lock-stale"] and "no lock" in warned.said


def test_a_conflicted_lock_is_named_and_does_not_stop_the_program(installed):
    installed.append(LOCK, "<<<<<<< HEAD\n")
    warned = installed.warning_of_run()
    assert warned.shown_codes == ["lock-stale"] and "conflict" in warned.err


@scenario
def synced(provable):
    """`run --sync` where only the lock was there."""
    provable("lock")
    return provable("run", "--sync", *SAY_RAN)


def test_sync_installs_first_and_keeps_standard_output_for_the_program(synced):
    assert synced.out == "ran\n"


def test_sync_says_nothing_when_there_is_nothing_to_do(synced, user):
    assert user("run", "--sync", *SAY_RAN).err == ""


def test_sync_follows_a_changed_lock(synced, user):
    user("add", "pandas", "--no-install")
    assert user("run", "--sync", "tf-gpu", "--", "python", "-c", "import pandas; print('ran')").out == "ran\n"


def test_sync_refuses_a_stale_lock(installed):
    installed.append(MANIFEST, 'pip = ["pandas"]\n')
    assert "lock-stale" in installed("run", "--sync", "--", "true", status=1).shown_codes


def test_sync_refuses_a_bad_choice_of_gpus_before_it_installs(locked):
    assert "first" in locked("run", "--sync", "--no-verify", "--gpus", "first", "--", "true", status=2).err
    assert locked.environments() == []


@scenario
def sync_failed(locked):
    return locked("run", "--sync", "--", "echo", "ran", status=1)


def test_sync_runs_nothing_in_a_build_that_fails(sync_failed):
    assert sync_failed.out == ""


@pytest.mark.usefixtures("sync_failed")
def test_sync_without_verification_runs_after_all(user):
    assert user("run", "--sync", "--no-verify", "--", "echo", "ran").out == "ran\n"
