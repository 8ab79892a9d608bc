"""tools/catalog.py brings the packaged data up to date, and scans only what is new."""

import json
import shutil
import sys

import pytest

from tests.support.binaries import tensorflow_files
from tests.support.packages import NEWEST_RELEASE, later_release
from tests.support.scenarios import scenario
from tests.support.user import ROOT

PATCH = later_release(patches=1)
TAG = "cp313-cp313-manylinux_2_27_x86_64"
DATA = "envbuilder/frameworks/tensorflow/data"
pytestmark = pytest.mark.slow


@scenario
def updated(user, registry):
    """The tool has run in a copy of the source, where the index has a new patch."""
    registry.reset()
    for version in (NEWEST_RELEASE, PATCH):
        registry.add_wheel("tensorflow", version, (), tensorflow_files(), TAG, date="2090-01-01")
    for folder in ("envbuilder", "templates", "tools"):
        shutil.copytree(ROOT / folder, user.project / folder, ignore=shutil.ignore_patterns("__pycache__"))
    user.command = [sys.executable, "-m", "tools.catalog"]
    return user(cold=True)


def files_in(root):
    return {row["file"] for row in json.loads((root / DATA / "builds.json").read_text())["tensorflow"]}


def test_a_new_patch_replaces_the_row_of_its_minor_and_no_other(updated, user):
    (lost,) = files_in(ROOT) - files_in(user.project)
    assert lost.startswith(f"tensorflow-{NEWEST_RELEASE}-") and "manylinux" in lost
    assert files_in(user.project) - files_in(ROOT) == {f"tensorflow-{PATCH}-{TAG}.whl"} == set(updated.out.split())


def test_its_day_joins_those_that_are_known(updated, user):
    dates = json.loads(user.read(f"{DATA}/dates.json"))
    assert dates[PATCH] == "2090-01-01" and "2.10.1" in dates


def test_a_run_that_finds_nothing_changes_nothing(updated, user):
    before = user.tree(user.project / DATA)
    assert user(cold=True).out == "" and user.tree(user.project / DATA) == before
