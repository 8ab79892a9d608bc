"""The default suite, as far as it applies, under Windows Python."""

import shutil
import subprocess

import pytest

from tests.support.user import ROOT

pytestmark = pytest.mark.windows


def test_the_default_suite_passes(wine):
    checkout = wine.folder / "checkout"
    shutil.copytree(ROOT, checkout, ignore=shutil.ignore_patterns("__pycache__", ".*", "demo"))
    command = ["wine", wine.python / "python.exe", "-m", "pytest", "-q", "--tb=short"]
    done = subprocess.run(
        command, cwd=checkout, env=wine.variables, input="", capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
