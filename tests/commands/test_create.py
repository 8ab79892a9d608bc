"""create: from a machine and a manifest to locks and an environment."""

import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from envbuilder.commands.shared.detection import cap_glibc_to_host, first_targets
from envbuilder.machine.model import Machine
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.planner import make_plan
from tests.support.packages import NEWEST_RELEASE
from tests.support.registry import PYTHON
from tests.support.scenarios import scenario
from tests.support.simulator import AMPERE, K80, PASCAL
from tests.support.user import ENVIRONMENT_FILE, LOCK, MANIFEST

WISHES = ("tf-gpu", "--python", PYTHON, "--with", "pandas")
ON_ANOTHER_PROCESSOR = ["setarch", "i686"]


@scenario
def created(user, driver):
    """The first `create`, in an empty folder on a GTX 1080 Ti."""
    return user.create(*WISHES, env=driver | PASCAL)


def test_it_chooses_the_stack_for_this_gpu(created):
    assert created.pins == {"tensorflow": NEWEST_RELEASE, "python": PYTHON, "cuda": "12.9", "cudnn": "9.10.2.21"}


def test_without_verification_it_claims_nothing(created):
    assert (created.json["gpu_verified"], created.steps) == (False, {})


def test_it_writes_only_a_manifest_its_locks_and_what_git_is_to_ignore(created, user):
    assert sorted(user.tree()) == [".gitignore", MANIFEST, LOCK, ENVIRONMENT_FILE]


def test_it_records_the_gpu_as_a_target(created, user):
    assert "[targets.gtx-1080-ti]" in user.read(MANIFEST)


def test_a_pin_is_written_with_its_reason(created, user):
    assert re.search(r"nvidia-cudnn-cu12==9\.10\.2\.21  # \w+ .*(SASS|code)", user.read(ENVIRONMENT_FILE))


def test_the_packages_are_in_the_prefix_that_it_names(created, user):
    assert user.python("import pandas, sys; print(sys.prefix)") == os.path.realpath(created.json["prefix"])


def test_the_build_is_listed_as_unverified(created, user):
    assert [row["status"] for row in user.environments()] == ["unverified"]


def test_a_second_run_does_nothing_even_after_a_driver_update(created, user, driver):
    def times():
        return {path: path.lstat().st_mtime_ns for path in user.folder.rglob("*")}

    before = times()
    again = user.create(*WISHES, env=driver | PASCAL | {"SIM_DRIVER": "580.95.05"})
    assert (again.changed, again.requests, times()) == (False, [], before)


@scenario
def failed_rebuild(installed):
    """`create` with one more package, whose verification fails because the standard TensorFlow does not import."""
    files, prefix = installed.tree(), installed.prefix()
    result = installed("create", "--with", "pandas", "--json", status=1)
    return SimpleNamespace(result=result, files_before=files, prefix_before=prefix)


def test_the_steps_after_a_failed_import_are_skipped(failed_rebuild):
    later = ("libraries", "devices", "convolution", "elementwise", "xla", "training", "allocation", "imports")
    skipped = dict.fromkeys(later, "skipped")
    assert failed_rebuild.result.steps == {"import": "failed"} | skipped


def test_a_failure_names_a_log_with_tensorflows_own_words(failed_rebuild, user):
    assert "this stand-in does not work" in Path(failed_rebuild.result.json["log"]).read_text()


def test_a_failed_rebuild_leaves_the_old_environment_and_locks(failed_rebuild, user):
    assert (user.tree(), user.prefix()) == (failed_rebuild.files_before, failed_rebuild.prefix_before)


def test_a_failed_build_is_listed_beside_the_current_one(failed_rebuild, user):
    assert [row["status"] for row in user.environments()] == ["unverified", "failed"]


def test_verify_tries_the_failed_build_again(failed_rebuild, user):
    retried = user("verify", "--allow-no-gpu", "--json", status=1)
    assert retried.json["prefix"] == failed_rebuild.result.json["prefix"]


def test_verify_without_a_gpu_verifies_neither_build(failed_rebuild, user):
    assert user("verify", "--json", status=3).json["gpu_verified"] is False


@pytest.mark.parametrize(
    "machine",
    [AMPERE | {"SIM_FAULT": "mismatch"}, K80 | {"SIM_DRIVER": "367.48", "SIM_CUDA": "8000"}],
    ids=["broken", "ancient"],
)
def test_an_unusable_driver_stops_it_before_any_download(user, driver, machine):
    refused = user("create", "--json", env=driver | machine, status=1)
    assert refused.findings[0]["fix"]
    assert (refused.requests, user.tree(), user.tree(user.home)) == ([], {}, {})


@pytest.mark.slow
def test_a_login_node_with_only_the_drivers_libraries_builds_for_the_targets(project, driver):
    assert project.create(env=driver | {"SIM_FAULT": "not-loaded"}).changed is True


def test_a_job_that_was_given_no_gpu_builds_for_the_targets(project, driver):
    result = project.create(env=driver | K80 | {"SIM_HANDLE": "4"})
    assert (result.pins["tensorflow"], result.json["gpu_verified"]) == (NEWEST_RELEASE, False)


def test_another_system_is_locked_for_and_not_built_for(user):
    refused = user("create", "--gpu", "RTX 3060", "--os", "windows", "--json", status=1)
    assert (refused.code, user.tree()) == ("host-unsuited", {})
    assert "envbuilder lock" in refused.error


def test_another_processor_builds_nothing(user):
    refused = user("create", "--json", status=1, wrapper=ON_ANOTHER_PROCESSOR)
    assert (refused.codes(), refused.requests, user.tree()) == (["platform-without-gpu-build"], [], {})
    assert "`lock`" in refused.err


def test_another_processor_still_plans_for_others(user):
    assert user("plan", "--gpu", "T4", "--json", wrapper=ON_ANOTHER_PROCESSOR).pins["tensorflow"] == NEWEST_RELEASE


@pytest.mark.slow
def test_another_processor_still_locks_for_others(user):
    user("lock", wrapper=ON_ANOTHER_PROCESSOR)
    assert LOCK in user.tree()


def test_an_old_login_node_gets_a_stack_that_loads_on_it(catalog):
    targets = first_targets({}, Machine("linux", glibc=(2, 17)))
    assert make_plan(targets, Constraints(), catalog).groups[0].stack.tensorflow == "2.20.0"


def test_a_current_login_node_is_no_target():
    assert first_targets({}, Machine("linux", glibc=(2, 36))) == {}


@pytest.mark.parametrize(("host", "capped"), [((2, 17), (2, 17)), ((2, 36), None)])
def test_only_an_old_login_node_lowers_the_targets_c_library(host, capped):
    assert cap_glibc_to_host({"node": Machine("linux")}, Machine("linux", glibc=host))["node"].glibc == capped


@pytest.mark.slow
def test_the_word_after_upgrade_may_be_the_environment(locked, registry):
    registry.add_wheel("six", "3.0")
    locked.create("--upgrade", "tf-gpu")
    assert locked.python("import six; print(six.__version__)") == "3.0"


@scenario
def imported(user):
    """`create --import` of a folder with a requirements file."""
    user.write("requirements.txt", "tensorflow==2.21.0\npandas\nnvidia-cudnn-cu12\n")
    return user.create("--import", ".", "--python", PYTHON, "--as-of", "none")


def test_an_import_installs_the_projects_release_and_packages(imported, user):
    assert imported.pins["tensorflow"] == "2.21.0" and user.can_import("pandas")


def test_an_import_writes_no_make_files(imported, user):
    assert sorted(user.tree()) == [".gitignore", MANIFEST, LOCK, ENVIRONMENT_FILE, "requirements.txt"]


def test_an_import_reports_to_people_and_to_scripts(imported):
    assert imported.json["import"]["changes"][0]["lines"] == ["nvidia-cudnn-cu12"]
    assert "kept TensorFlow 2.21.0" in imported.json["notes"] and "kept TensorFlow 2.21.0" in imported.err


def test_an_import_of_a_wrong_file_writes_nothing(user):
    user.write("requirements.txt", "pandas=>1\n")
    assert user.create("--import", ".", status=2).code == "bad-input" and list(user.tree()) == ["requirements.txt"]


def test_a_bare_create_beside_a_dependency_file_mentions_importing_before_it_starts(user):
    user.write("requirements.txt", "pandas\n")
    assert "create --import ." in user.create("--tf", "1.8", status=1).said
