"""Source packages: who builds them, that the user is told, and --no-build."""

import pytest

from tests.support.choosing import lock_with
from tests.support.packages import python_files
from tests.support.registry import PYTHON
from tests.support.scenarios import scenario

OTHER_PYTHON = "3.13" if PYTHON == "3.10" else "3.10"
slow = pytest.mark.slow


def add_telltale(registry, user):
    """Offer a source package that writes down the Python that builds it, and return that file."""
    trace = user.folder / "built-by"
    on_build = f"pathlib.Path({str(trace)!r}).write_text(sys.base_prefix + sys._base_executable)"
    registry.add_source("legacy", "1.0", ["pandas"], on_build=on_build)
    return trace


@scenario
def locked_from_source(project, registry):
    add_telltale(registry, project)
    return lock_with(project, "legacy")


def test_a_source_package_is_named_as_it_is_built_and_its_needs_are_locked(locked_from_source):
    assert "build script of legacy==1.0" in locked_from_source.err and "pandas" in locked_from_source.versions


def test_installing_names_it_too(locked_from_source, user):
    assert "building legacy from source" in user.install().err and user.can_import("legacy")


def test_no_build_refuses_to_install_it_before_anything_is_fetched(locked_from_source, user):
    refused = user.install("--no-build", status=1)
    assert "legacy" in refused.json["error"] and refused.requests == []


def test_no_build_runs_no_code_while_locking(project, registry):
    trace = add_telltale(registry, project)
    refused = lock_with(project, "legacy", options=["--no-build"], status=1)
    assert "legacy" in refused.json["error"] and "--no-build" in refused.json["hint"] and not trace.exists()


@slow
def test_no_build_runs_no_code_of_a_local_package_either(project):
    project.write("lib/setup.py", "open('../ran', 'w')")
    lock_with(project, "-e ./lib", options=["--no-build"], status=1)
    assert not (project.project / "ran").exists()


def test_the_target_s_python_builds_it(user, registry):
    registry.add_conda("python", f"{OTHER_PYTHON}.1", content=python_files())
    add_telltale(registry, user)
    locked = lock_with(user, "legacy", options=["--python", OTHER_PYTHON])
    assert f"fetching Python {OTHER_PYTHON}" in locked.err and "cannot be had" not in locked.err
    assert any(user.store.glob(f"**/pythons/{OTHER_PYTHON}/bin/python"))


@slow
def test_a_lock_of_wheels_fetches_no_python(user):
    assert not any(path.endswith(".tar.bz2") for path in lock_with(user, "pandas").requests)


@slow
def test_a_dependency_that_does_not_build_gives_way_to_a_release_with_a_wheel(project, registry):
    registry.add_wheel("model", "1.0", ["legacy"])
    registry.add_wheel("legacy", "1.0")
    registry.add_source("legacy", "2.0", on_build="raise SystemExit('no compiler')")
    assert lock_with(project, "model").versions["legacy"] == "1.0"


@slow
def test_a_dependency_that_needs_a_compiler_gives_way_to_a_release_with_a_wheel(project, registry):
    registry.add_wheel("model", "1.0", ["codec"])
    registry.add_wheel("codec", "1.0")
    registry.add_source("codec", "2.0")
    registry.add_wheel("codec", "2.0", tag="cp399-cp399-manylinux_2_17_x86_64")
    assert lock_with(project, "model").versions["codec"] == "1.0"
