"""Packages that come from no index: the project's own folders, git, and archives at an address."""

import shutil
from pathlib import Path

import pytest

from tests.support.local import commit_all, make_package
from tests.support.scenarios import scenario
from tests.support.user import LOCK, MANIFEST


@scenario
def with_sources(project):
    """The project itself as `own` (editable), a folder `near`, and `far` from git, which has moved on since."""
    repository = project.folder / "repository"
    for folder, name in ((project.project, "own"), (project.project / "libs/a b", "near"), (repository, "far")):
        make_package(folder, name)
    commit_all(repository)
    project("add", "-e", "..", "./a b", f"far @ git+{repository.as_uri()}", cwd=project.project / "libs")
    (repository / "far.py").write_text("value = 2")
    commit_all(repository)
    project("add", "six")
    return project


@scenario
def checked_out(with_sources):
    """`with_sources`, installed in another folder with an empty home."""
    shutil.rmtree(with_sources.store)
    with_sources.rename_project()
    with_sources.install()
    return with_sources


def test_local_paths_are_kept_relative_to_the_project(with_sources):
    assert str(with_sources.project) not in with_sources.read(LOCK) + with_sources.read(MANIFEST)


def test_a_local_packages_dependencies_are_an_input_of_the_lock(with_sources):
    with_sources.replace("pyproject.toml", '"pandas"', '"pandas", "six"')
    assert with_sources("lock", "--check", "--json", status=1).codes() == ["lock-stale"]


def test_a_git_package_moves_on_when_it_is_upgraded(with_sources):
    assert with_sources("lock", "--upgrade", "far", "--json").json["changes"] == ["~ far 1 -> another build"]


def test_a_git_package_stays_at_its_locked_commit(checked_out, tmp_path):
    assert checked_out.python("import far; print(far.value)", cwd=tmp_path) == "1"


def test_a_local_package_is_installed_with_its_dependencies(checked_out, tmp_path):
    assert checked_out.python("import near, pandas; print(near.value)", cwd=tmp_path) == "1"


def test_an_editable_package_is_this_checkouts(checked_out, tmp_path):
    checked_out.write("own.py", "value = 3")
    assert checked_out.python("import own; print(own.value)", cwd=tmp_path) == "3"


@scenario(
    params=[
        ("v1.zip", "zip", "python/far"),
        ("far@1~a.tar.gz", "gztar", ""),
        ("archive.tar.gz?ref=a/b", "gztar", "far"),
    ]
)
def archive_address(project, registry, param):
    """The address of a source archive, from which an environment was created."""
    filename, kind, within = param
    make_package(project.folder / "archive/top" / within, "far")
    packed = shutil.make_archive(project.folder / "packed", kind, project.folder / "archive")
    registry.files[filename.partition("?")[0]] = Path(packed).read_bytes()
    url = f"{registry.url}/packages/{filename}" + (f"#subdirectory={within}" if within else "")
    project.create("--with", f"far @ {url}")
    return url


@pytest.mark.slow
def test_a_source_archive_is_built_and_installed(archive_address, user):
    assert user.python("import far; print(far.value)") == "1"


@pytest.mark.slow
def test_a_source_archive_is_exported_with_its_address_and_hash(archive_address, user):
    user("export")
    assert f"far @ {archive_address} --hash" in user.read("export/tf-gpu/requirements.txt")
