"""What release 1 stored still opens. Never make tests/data anew: it stands for what users have."""

import shutil

import pytest

from envbuilder.locking.inputs import inputs_hash
from envbuilder.project.manifest import find_manifest
from tests.support import release
from tests.support.files import copy_exactly, write_files
from tests.support.marks import first_by_default
from tests.support.real import sh
from tests.support.release import FORMAT_1, RELEASE_1, read_lines
from tests.support.scenarios import scenario
from tests.support.simulator import HALF_FULL_AMPERE
from tests.support.user import LOCK, MANIFEST

BY_HAND = {
    "six was changed": lambda site: (site / "six.py").write_text("__version__ = '6.66'\n"),
    "six was changed (six.py)": lambda site: (site / "six.py").unlink(),
    "six 1.16 was removed": lambda site: shutil.rmtree(site / "six-1.16.dist-info"),
    "sitecustomize.py was added": lambda site: (site / "sitecustomize.py").touch(),
    "tqdm 4.0 was added": lambda site: (site / "tqdm-4.0.dist-info").mkdir(),
}


def builds_of(user):
    return sorted(path.name for path in user.folder.rglob("g[0-9]"))


@pytest.fixture
def format_1(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)


def test_a_manifest_and_locks_of_format_1_are_still_fresh(cli, format_1):
    assert len(cli("lock", "--check", "--json").json["files"]) == 2


def test_a_lock_and_a_machine_of_format_1_are_still_judged(cli, format_1):
    assert cli("check", LOCK, "--from", "machine.json", "--json").pins["tensorflow"] == "2.11.1"


@pytest.mark.parametrize("row", read_lines(RELEASE_1 / "inputs.jsonl"), ids=release.INPUTS)
def test_the_same_inputs_have_the_same_hash(tmp_path, row):
    manifest = find_manifest(write_files(tmp_path, row["files"]))
    assert inputs_hash(manifest.spec("tf-gpu"), manifest.root) == row["hash"]


def test_a_stored_catalogue_opens(cli, own_home):
    write_files(own_home, {"catalog.json": (RELEASE_1 / "catalog.json").read_bytes()})
    (build,) = cli("catalog", "show", "2.99", "--json").json["tensorflow"]
    assert (build["sass"], build["cuda"], build["grade"]) == (["60", "70", "80", "90"], "12.5", "scanned")


def test_a_stored_bundle_installs_and_verifies_with_no_registry(stored, driver):
    result = stored(
        "install", "--bundle", RELEASE_1 / "bundle.zip", "--json", cwd=stored.folder, env=driver | HALF_FULL_AMPERE
    )
    assert (result.json["gpu_verified"], result.requests) == (True, [])
    assert stored.can_import("pandas, six", cwd=stored.folder)


@pytest.mark.parametrize("name", first_by_default(1, release.PROJECTS))
def test_a_stored_environment_runs_and_is_not_rebuilt(stored, registry, name):
    stored.project = stored.folder / name
    build = stored.prefix()
    next(build.glob("lib/*/site-packages/nvidia")).joinpath("__pycache__").mkdir()
    for command in (["lock", "--check"], ["install", "--no-verify"], ["clean"]):
        stored(*command)
    after = stored("run", "--", "python", "-c", "import six, sys; print(sys.prefix)")
    assert (after.out.strip(), after.err, registry.requests) == (str(build), "", [])


def test_install_lets_a_stored_builds_python_start_directly(stored):
    stored.project = stored.folder / "verified"
    python = [stored.prefix() / "bin/python", "-c", "import os; print(os.environ.get('ENVBUILDER_ENV'))"]
    assert sh(*python, env=stored.variables) == "None\n"
    assert not stored.install().changed
    assert (sh(*python, env=stored.variables), stored.warning_of_run().err) == ("tf-gpu\n", "")


def test_stored_builds_are_listed_with_their_status(stored):
    rows = stored.environments()
    assert len(rows) == 4
    assert [row["status"] for row in rows if row["project"].endswith("retried")] == ["verified", "failed"]


def test_stored_builds_that_are_not_current_are_cleaned(stored):
    assert builds_of(stored) == ["g1", "g1", "g1", "g2", "g2"]
    stored("clean")
    assert builds_of(stored) == ["g1", "g1", "g2"]


def test_stored_environments_are_removed_whole(stored):
    for name in release.PROJECTS:
        stored("remove", cwd=stored.folder / name)
    assert (builds_of(stored), [*stored.store.glob("envs/*"), *stored.folder.glob("placed/*env")]) == ([], [])


@scenario
def retried(stored, driver):
    stored.project = stored.folder / "retried"
    return stored("verify", "--json", env=driver | HALF_FULL_AMPERE)


def test_a_stored_failed_build_becomes_the_current_one_when_it_passes(retried, user):
    assert retried.json["gpu_verified"] is True and user.can_import("pandas, six")


def test_a_stored_failed_build_is_published_with_its_manifest_and_locks(retried, user):
    assert "pandas" in user.read(MANIFEST) and user("lock", "--check", "--json").codes() == []


def test_a_stored_claim_of_a_gpu_is_not_believed(stored, driver):
    assert not any(row["gpu_verified"] for row in stored.environments(env=driver | HALF_FULL_AMPERE))


def test_a_stored_claim_does_not_stand_in_for_a_gpu(stored):
    assert stored("install", "--require-gpu", "--json", status=3).json["gpu_verified"] is False


def test_a_stored_claim_is_verified_again_in_the_same_build(stored, driver):
    build = stored.prefix()
    result = stored("install", "--require-gpu", "--json", env=driver | HALF_FULL_AMPERE)
    assert (bool(result.json["log"]), result.changed, stored.prefix()) == (True, False, build)


@pytest.mark.parametrize("change", first_by_default(1, BY_HAND))
def test_a_change_by_hand_in_a_stored_build_is_found(stored, change):
    BY_HAND[change](stored.site_packages())
    warned = stored.warning_of_run()
    assert warned.shown_codes == ["lock-drift"] and change in warned.said


@pytest.mark.parametrize("name", ["verified", "placed"])
def test_a_copy_of_a_stored_home_leaves_the_original_alone(stored, name):
    stored.project = stored.folder / name
    stored("remove", env={"ENVBUILDER_HOME": str(copy_exactly(stored.store, stored.folder / "copy"))})
    assert stored.can_import()
