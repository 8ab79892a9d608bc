"""Damage in a cache is never installed."""

import zipfile

import pytest

from tests.support.files import edit_in_place
from tests.support.packages import CUBLAS
from tests.support.scenarios import scenario


@scenario
def rebuilt_over_damage(project):
    project.create("--with", "conda:tool")
    # Editing in place, at the same size, reaches the unpacked caches through the hard links.
    edit_in_place(project.prefix() / "share/tool.txt", "sound", "wrong")
    edit_in_place(project.site_packages() / "six.py", "1.16", "6.66")
    (archive,) = project.store.glob(f"cache/files/*/{CUBLAS}")
    archive.write_bytes(archive.read_bytes()[::-1])
    project.install("--rebuild")
    return project


@pytest.mark.slow
def test_a_damaged_conda_package_is_unpacked_again(rebuilt_over_damage):
    assert (rebuilt_over_damage.prefix() / "share/tool.txt").read_text() == "sound"


@pytest.mark.slow
def test_a_damaged_wheel_is_unpacked_again(rebuilt_over_damage):
    assert rebuilt_over_damage.python("import six; print(six.__version__)") == "1.16"


@pytest.mark.slow
def test_a_damaged_archive_is_downloaded_again(rebuilt_over_damage):
    assert zipfile.is_zipfile(next(rebuilt_over_damage.store.glob(f"cache/files/*/{CUBLAS}")))
