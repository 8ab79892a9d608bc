"""A manifest that follows the dependencies in pyproject.toml."""

from pathlib import Path

import pytest

from envbuilder.project.manifest import find_manifest
from tests.support.files import write_files
from tests.support.projects import import_here
from tests.support.registry import PYTHON
from tests.support.scenarios import scenario
from tests.support.user import LOCK, MANIFEST

PYPROJECT = """\
[project]
name = "own"
requires-python = ">=3.8,<3.10"
dependencies = ["tensorflow[and-cuda]>=2.10,<2.12", "pandas>=1", "nvidia-cudnn-cu11"]
"""
FOLLOWING = 'version = 2\n[environments.tf-gpu]\nfollow = "pyproject.toml"\n'


def spec_of(files):
    write_files(Path(), files)
    return find_manifest().spec("tf-gpu")


def test_the_files_packages_stand_beside_the_manifests():
    spec = spec_of({"pyproject.toml": PYPROJECT, MANIFEST: FOLLOWING + 'pip = ["six"]\n'})
    assert [each.text for each in spec.pip] == ["pandas>=1", "six"]
    assert [bound.name for bound in spec.constraints.packages] == ["pandas", "six"]


@pytest.mark.parametrize(
    ("own_keys", "stack"), [("", ("2.11.1", "3.9")), ('tensorflow = "2.15"\npython = "3.11"\n', ("2.15.1", "3.11"))]
)
def test_the_files_release_and_python_steer_the_plan_unless_the_manifest_has_its_own(cli, own_keys, stack):
    write_files(Path(), {"pyproject.toml": PYPROJECT, MANIFEST: FOLLOWING + own_keys})
    pins = cli("plan", "--gpu", "T4", "--json").pins
    assert (pins["tensorflow"], pins["python"]) == stack


def test_a_manifest_inside_the_file_can_follow_it():
    inside = '[tool.envbuilder.environments.tf-gpu]\nfollow = "pyproject.toml"\n'
    assert [each.text for each in spec_of({"pyproject.toml": PYPROJECT + inside}).pip] == ["pandas>=1"]


@pytest.mark.parametrize("followed", ["gone/pyproject.toml", "requirements.txt", "/pyproject.toml"])
def test_what_cannot_be_followed_is_refused_with_its_line(cli, followed):
    write_files(Path(), {"requirements.txt": "", MANIFEST: FOLLOWING.replace("pyproject.toml", followed)})
    assert f"{MANIFEST}:3" in cli("plan", "--gpu", "T4", "--json", status=2).error


def test_init_makes_a_new_manifest_follow_and_says_what_it_leaves_out(cli):
    write_files(Path(), {"pyproject.toml": PYPROJECT})
    assert "nvidia-cudnn-cu11" in cli("init").said
    assert Path(MANIFEST).read_text().endswith('version = 2\n\n[environments.tf-gpu]\nfollow = "pyproject.toml"\n')


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": "[tool.ruff]\n"},
        {"pyproject.toml": '[project]\ndynamic = ["dependencies"]\n'},
        {"pyproject.toml": PYPROJECT, MANIFEST: "[environments.other]\n"},
    ],
    ids=["no dependencies", "unreadable", "earlier manifest"],
)
def test_otherwise_init_follows_nothing(cli, files):
    write_files(Path(), files)
    cli("init", "tf-gpu")
    assert "follow" not in Path(MANIFEST).read_text()


def test_importing_the_projects_own_file_follows_it():
    assert import_here({"pyproject.toml": PYPROJECT}).keys == {"follow": "pyproject.toml"}


def test_with_another_release_the_file_is_copied():
    imported = import_here({"pyproject.toml": PYPROJECT}, "--tf", "2.15")
    assert (imported["follow"], imported["pip"]) == (None, ["pandas>=1"])


@scenario
def following(user):
    user.write("pyproject.toml", f'[project]\nrequires-python = "=={PYTHON}.*"\ndependencies = ["pandas"]\n')
    user("init")
    user("lock")
    return user


def test_the_files_packages_are_locked(following):
    assert "pandas-2.0" in following.read(LOCK)


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("pandas", "pandas>=2", 1),
        ('"pandas"', '"pandas", "tensorflow<2.22"', 1),
        ("[project]", '[project]\nname = "a"', 0),
    ],
)
def test_only_a_change_to_what_is_followed_makes_the_lock_stale(following, old, new, status):
    following.replace("pyproject.toml", old, new)
    assert following("lock", "--check", status=None).status == status
