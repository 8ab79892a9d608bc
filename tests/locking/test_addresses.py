"""A lock installs behind another mirror than the one that it was made with."""

from types import SimpleNamespace

import pytest

from tests.support.marks import first_by_default
from tests.support.registry import Registry
from tests.support.scenarios import scenario
from tests.support.user import LOCK


@scenario(params=first_by_default(1, ["portable", "plain"]))
def behind_a_mirror(project, new_user, registry, param):
    """What came of a colleague installing and exporting our lock with a mirror of their own."""
    project("lock", *(["--portable"] if param == "portable" else []))
    registry.requests.clear()
    with Registry(registry) as mirror:
        colleague = new_user("colleague", mirror)
        colleague.variables["PIP_INDEX_URL"] = mirror.url.replace("127.0.0.1", "localhost") + "/simple"
        project.copy_project(colleague.project)
        colleague.install()
        colleague("export")
    exported = colleague.tree(colleague.project / "export/tf-gpu")
    return SimpleNamespace(mirror=mirror.url, asked_of_ours=registry.paths(), exported=exported)


@pytest.mark.parametrize(("options", "names_the_host"), [(["--portable"], False), ([], True)])
def test_only_a_plain_lock_names_its_registry(project, options, names_the_host):
    project("lock", *options)
    assert ("127.0.0.1" in project.read(LOCK)) == names_the_host


def test_the_first_registry_is_not_asked(behind_a_mirror):
    assert behind_a_mirror.asked_of_ours == []


def test_an_export_names_the_mirror(behind_a_mirror):
    assert f"{behind_a_mirror.mirror}/conda-forge/linux-64/python-" in behind_a_mirror.exported["explicit.txt"].decode()


def test_an_export_holds_no_placeholder(behind_a_mirror):
    assert b"$" not in behind_a_mirror.exported["conda-lock.yml"]
