"""verify, and what becomes of a build that fails or later passes."""

from pathlib import Path

import pytest

from tests.support.marks import first_by_default
from tests.support.packages import NEWEST_RELEASE
from tests.support.scenarios import scenario
from tests.support.simulator import AMPERE, H100, WRONG_ON_AMPERE
from tests.support.user import MANIFEST

ENDINGS = {"crash": ("import os; os.abort()", "60", "SIGABRT"), "hang": ("import time; time.sleep(99)", "1", "1 s")}


@scenario(params=first_by_default(1, ENDINGS))
def died(project, registry, param):
    """`create` with a TensorFlow that never finishes its import, and the word that names the reason."""
    code, limit, reason = ENDINGS[param]
    registry.replace_wheel(
        "tensorflow", NEWEST_RELEASE, content={"tensorflow.py": f"print('last words', flush=True); {code}"}
    )
    return project("create", "--timeout", limit, "--json", status=1), reason


def test_a_crash_or_hang_is_a_failing_step(died):
    result, reason = died
    first = result.json["steps"][0]
    assert first["status"] == "failed" and reason in first["detail"]


def test_the_log_has_what_was_printed_before_a_crash_or_hang(died, user):
    assert "last words" in Path(died[0].json["log"]).read_text()


def test_nothing_runs_in_a_build_that_failed(died, user):
    refused = user("run", "--", "echo", "ran", status=1)
    assert refused.out == "" and "verif" in refused.err


@scenario
def awaiting_retry(verified, driver):
    """`add pandas` failed verification. `files_before` is the project as it was."""
    verified.files_before = verified.tree()
    verified("add", "pandas", env=driver | AMPERE | WRONG_ON_AMPERE, status=1)
    return verified


@scenario
def retried(awaiting_retry, driver):
    return awaiting_retry("verify", "--json", env=driver | AMPERE)


def test_a_build_that_fails_leaves_the_project_as_it_was(awaiting_retry):
    assert awaiting_retry.tree() == awaiting_retry.files_before


def test_a_retried_build_that_passes_becomes_the_current_one(retried, user):
    assert retried.json["prefix"].endswith("current") and user.can_import("pandas")


def test_a_retried_build_is_published_with_its_manifest(retried, user):
    assert "pandas" in user.read(MANIFEST)


def test_a_retried_build_is_published_with_its_locks_and_its_proof(retried, user, driver):
    again = user("install", "--require-gpu", "--json", env=driver | AMPERE)
    assert (again.changed, again.json["log"]) == (False, None)


def test_a_retried_build_does_not_write_over_later_edits(awaiting_retry, driver):
    awaiting_retry.write(MANIFEST, "# mine\n" + awaiting_retry.read(MANIFEST))
    edited = awaiting_retry.tree()
    assert "environment-behind" in awaiting_retry("verify", "--json", env=driver | AMPERE).codes("warning")
    assert awaiting_retry.tree() == edited


@scenario
def verified_through_a_prefix(provable, driver):
    via = " ".join(["env", *(f"'{name}={value}'" for name, value in (driver | H100).items())])
    return provable("create", "--via", via, "--require-gpu", "--json")


@pytest.mark.slow
def test_a_gpu_is_verified_through_a_command_prefix(verified_through_a_prefix):
    assert verified_through_a_prefix.json["gpu_verified"] is True


@pytest.mark.slow
@pytest.mark.parametrize("is_there", [False, True], ids=["here", "there"])
def test_a_proof_through_a_command_prefix_is_that_machines(verified_through_a_prefix, user, driver, is_there):
    assert user.environments(env=driver | H100 if is_there else {})[0]["gpu_verified"] is is_there
