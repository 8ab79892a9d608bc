"""A home that the real release 1 made, used by this envbuilder."""

import subprocess

import pytest

from tests.support.real import ON_THE_CPU, installed_from
from tests.support.user import ROOT

pytestmark = pytest.mark.real

RELEASE_1_COMMIT = "542e6a7"


@pytest.fixture(scope="module")
def upgraded(from_wheel):
    """`as_made` is the project's files and the build's folder, as release 1 left them."""
    if subprocess.run(["git", "cat-file", "-e", RELEASE_1_COMMIT], cwd=ROOT, check=False).returncode:
        pytest.skip("this clone does not go back to release 1")
    user = from_wheel("upgrading")
    del user.variables["ENVBUILDER_CACHE"]  # the other tests' cache must outlive this `clean`
    current = user.command
    user.command = [installed_from(f"git+{ROOT.as_uri()}@{RELEASE_1_COMMIT}", user.folder / "venv")]
    user("create", "tf-gpu", "--tf", "2.10")
    user.as_made, user.command = (user.tree(), user.prefix()), current
    yield user
    user("remove")


def test_it_is_listed_as_verified(upgraded):
    assert [(row["status"], row["findings"]) for row in upgraded.environments()] == [("verified", [])]


def test_it_is_up_to_date(upgraded):
    assert upgraded("lock", "--check", "--json").codes() == []
    assert (upgraded("install", "--json").changed, upgraded.warning_of_run().err) == (False, "")


def test_it_verifies_again(upgraded):
    assert upgraded("verify", "--allow-no-gpu", "--json").steps == ON_THE_CPU


def test_it_outlives_clean_unchanged(upgraded):
    upgraded("clean")
    assert upgraded.python("import tensorflow as tf; print(tf.__version__)") == "2.10.1"
    assert (upgraded.tree(), upgraded.prefix()) == upgraded.as_made
