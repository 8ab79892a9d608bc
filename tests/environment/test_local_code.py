"""A local package is installed again when its code changes, and only then."""

import pytest

from envbuilder.environment.local_code import fingerprints
from envbuilder.locking.packages import LocalPackage
from tests.support.files import write_files
from tests.support.local import make_package
from tests.support.scenarios import scenario


@scenario
def with_a_local_package(project):
    make_package(project.project / "lib", "near")
    project.create("--with", "./lib")
    return project


@scenario
def reinstalled(with_a_local_package):
    with_a_local_package.write("lib/near.py", "value = 2")
    return with_a_local_package.install("--offline")


def test_a_script_beside_the_package_is_no_change(with_a_local_package):
    with_a_local_package.write("lib/train.py", "a script beside the package")
    assert with_a_local_package.warning_of_run().err == ""


def test_changed_code_is_warned_of(with_a_local_package):
    with_a_local_package.write("lib/near.py", "value = 2")
    assert with_a_local_package.warning_of_run().shown_codes == ["local-package-changed"]


def test_install_says_why_it_builds_again(reinstalled):
    assert "local-package-changed" in reinstalled.codes()


def test_changed_code_is_installed_once(reinstalled, user, tmp_path):
    assert user.python("import near; print(near.value)", cwd=tmp_path) == "2"
    assert user.install().changed is False


@pytest.mark.slow
def test_code_that_is_saved_while_it_is_installed_is_not_taken_for_installed(project):
    make_package(project.project / "lib", "near")
    project.replace("lib/backend.py", "listed = ", "open('near.py', 'w').write('value = 2'); listed = ")
    project.create("--with", "./lib")
    assert project.warning_of_run().shown_codes == ["local-package-changed"]


PURE, COMPILED = ["pkg/__init__.py", "pkg/table.csv"], ["pkg/__init__.py", "pkg/fast.so"]


@pytest.mark.parametrize(
    ("installed_files", "written", "counts"),
    [
        (PURE, {"src/pkg/__init__.py": "new"}, True),
        (PURE, {"src/pkg/table.csv": "new"}, True),
        (PURE, {"src/pkg/more/new.py": ""}, True),
        (PURE, {"src/second.py": ""}, True),
        (PURE, {"pyproject.toml": '[project]\nname = "pkg"\nscripts = { go = "pkg:go" }\n'}, True),
        (PURE, {"pyproject.toml": '[project]\nname = "pkg"  # ours\n[tool.ruff]\nline-length = 9\n'}, False),
        (PURE, {"train.py": "", "data/x.csv": "", "build/lib/pkg/x.py": "", "src/pkg/__pycache__/x.pyc": ""}, False),
        (PURE, {"csrc/fast.c": ""}, False),
        ([*PURE, "../../../bin/tool"], {"scripts/tool": ""}, True),
        (COMPILED, {"csrc/fast.c": ""}, True),
        (["renamed/__init__.py"], {"src/pkg/__init__.py": "new"}, True),
    ],
)
def test_what_counts_as_a_local_packages_code(tmp_path, installed_files, written, counts):
    source = {"pyproject.toml": '[project]\nname = "pkg"\n', "src/pkg/__init__.py": "", "src/pkg/table.csv": ""}
    record = {"lib/python3/site-packages/pkg-1.dist-info/RECORD": "".join(f"{name},,\n" for name in installed_files)}
    project, prefix = write_files(tmp_path / "project", source), write_files(tmp_path / "prefix", record)
    before = fingerprints([LocalPackage("pkg", ".", False)], project, prefix)
    write_files(project, written)
    assert (fingerprints([LocalPackage("pkg", ".", False)], project, prefix) != before) == counts
