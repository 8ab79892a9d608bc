"""Whether an environment is up to date is checked each time: against its files, its lock and its manifest."""

import shutil
import time
from pathlib import Path

import pytest

from envbuilder.environment.local_code import fingerprints
from envbuilder.locking.lockfile import LocalPackage
from tests.support.local import make_package
from tests.support.real import uv
from tests.support.release import write_files

INSTALL = ("install", "--no-verify", "--json")


def site_packages(user):
    return next(user.prefix().glob("lib/*/site-packages"))


def pip(user, command, *packages):
    index = ["--default-index", user.variables["PIP_INDEX_URL"], "--no-cache"] if command == "install" else []
    uv("--no-config", "pip", command, "--python", user.prefix(), *index, *packages)


def warning_of_run(user, **options):
    """What `run` says before the program starts."""
    result = user("run", "--", "echo", "ran", **options)
    assert result.out == "ran\n" and len(result.err.splitlines()) <= 1
    return result.err


def rewrite(path, old, new):
    time.sleep(0.02)
    path.write_text(path.read_text().replace(old, new))


BY_HAND = {
    "pandas 2.0 was added": lambda user: pip(user, "install", "pandas"),
    "six 1.16 was removed": lambda user: pip(user, "uninstall", "six"),
    "numpy 2.2.0 was replaced by 1.26.4": lambda user: pip(user, "install", "numpy<2"),
    "six was changed (six.py)": lambda user: rewrite(site_packages(user) / "six.py", "1.16", "6.66"),
    "numpy was changed (numpy.py)": lambda user: (site_packages(user) / "numpy.py").unlink(),
    "python was changed (README.txt)": lambda user: rewrite(site_packages(user) / "README.txt", "here", "away"),
    "mine.pth was added": lambda user: (site_packages(user) / "mine.pth").touch(),
}


@pytest.mark.parametrize("change", BY_HAND)
def test_a_change_by_hand_is_named_and_mended(installed, change):
    old = installed.prefix()
    BY_HAND[change](installed)
    assert change in warning_of_run(installed)
    result = installed(*INSTALL)
    (drift,) = (item for item in result.json["findings"] if item["code"] == "lock-drift")
    assert result.json["changed"] and change in drift["message"] and str(old) in drift["fix"] and old.exists()
    assert installed.python("import numpy, six; print(numpy.__version__, six.__version__)") == "2.2.0 1.16"
    assert (warning_of_run(installed), installed(*INSTALL).json["changed"]) == ("", False)


def test_a_changed_build_is_not_listed_as_verified(provable):
    provable("create")
    assert provable.environments()[0]["status"] == "verified"
    pip(provable, "install", "numpy<2")
    (row,) = provable.environments()
    assert (row["status"], [item["code"] for item in row["findings"]]) == ("unverified", ["lock-drift"])


def test_a_rebuild_for_another_reason_names_what_it_drops(installed):
    pip(installed, "install", "colorama")
    assert "colorama 0.4 was added" in installed("create", "--with", "pandas", "--no-verify").out


def test_using_an_environment_is_no_change(installed):
    site = site_packages(installed)
    installed.python("import six", env={"PYTHONPYCACHEPREFIX": "", "PYTHONDONTWRITEBYTECODE": ""})
    (site / "__pycache__").mkdir(exist_ok=True)
    for path in (site / "six.py", site / "nvidia/__init__.py"):  # several wheels ship the second
        rewrite(path, "", "")
    assert (warning_of_run(installed), installed(*INSTALL).json["changed"]) == ("", False)


def test_an_edit_that_reaches_another_project_is_seen_there(installed, tmp_path):
    other = shutil.copytree(installed.project, tmp_path / "other")
    installed(*INSTALL, cwd=other)
    with (site_packages(installed) / "six.py").open("a") as stream:
        stream.write("edited = True\n")
    assert "six was changed" in warning_of_run(installed, cwd=other)
    installed(*INSTALL, cwd=other)
    edited = "import six; print(hasattr(six, 'edited'))"
    assert (installed.python(edited, cwd=other), installed.python(edited)) == ("False", "True")


@pytest.mark.parametrize("change", [lambda path: rewrite(path, "a;", "b;"), Path.unlink])
def test_verify_also_checks_headers(provable, registry, change):
    registry.add_wheel("headers", "1.0", content={"headers/include/a.h": "int a;", "headers/include/b.py": "a;"})
    provable("create", "--with", "headers")
    change(site_packages(provable) / "headers/include/a.h")
    assert "lock-drift" in provable("verify", "--allow-no-gpu", "--json").codes("warning")
    change(site_packages(provable) / "headers/include/b.py")
    assert "b.py" in warning_of_run(provable)


def test_a_branch_with_no_locks_is_behind(installed):
    shutil.rmtree(installed.project / "locks")
    assert "there is no lock" in warning_of_run(installed)


def test_run_shell_and_list_say_what_is_behind(installed):
    assert warning_of_run(installed) == ""
    installed.write(
        "envbuilder.toml", installed.read("envbuilder.toml").replace("python =", 'pip = ["pandas"]\npython =')
    )
    assert "[lock-stale]" in warning_of_run(installed)
    assert "[lock-stale]" in installed("run", "--sync", "--", "true", status=1).err
    installed("lock")
    assert "[environment-behind]" in warning_of_run(installed)
    assert "[environment-behind]" in installed("shell", feed="", env={"SHELL": "/bin/sh"}).err
    assert "[environment-behind]" in installed("list").out.splitlines()[-1]


def test_a_conflicted_lock_does_not_stop_run(installed):
    lock = "locks/tf-gpu/conda-lock.yml"
    installed.write(lock, installed.read(lock) + "<<<<<<< HEAD\n")
    assert "merge conflict" in warning_of_run(installed)


def test_sync_installs_first_and_keeps_standard_output_for_the_program(provable):
    program = ("--", "python", "-c", "import six; print('ran')")
    provable("lock")
    assert provable("run", "--sync", *program).out == "ran\n"
    provable("add", "pandas", "--no-install")
    assert provable("run", "--sync", "tf-gpu", "--", "python", "-c", "import pandas; print('ran')").out == "ran\n"
    assert provable("run", "--sync", *program).err == ""


def test_sync_refuses_a_bad_choice_of_gpus_before_it_installs(locked):
    assert "not a list of GPUs" in locked("run", "--sync", "--no-verify", "--gpus", "first", "--", "true", status=2).err
    assert locked("list", "--json").json["environments"] == []


def test_sync_runs_nothing_in_a_build_that_fails(locked):
    assert locked("run", "--sync", "--", "echo", "ran", status=1).out == ""
    assert locked("run", "--sync", "--no-verify", "--", "echo", "ran").out == "ran\n"


def test_a_local_packages_changed_code_is_installed(project, tmp_path):
    make_package(project.project / "lib", "near")
    project("create", "--no-verify", "--with", "./lib")
    project.write("lib/train.py", "a script beside the package")
    assert warning_of_run(project) == ""
    project.write("lib/near.py", "value = 2")
    assert "[local-package-changed]" in warning_of_run(project)
    assert "local-package-changed" in project(*INSTALL, "--offline").codes()
    assert project.python("import near; print(near.value)", cwd=tmp_path) == "2"
    assert project(*INSTALL).json["changed"] is False


def test_code_that_is_saved_while_it_is_installed_is_not_taken_for_installed(project):
    make_package(project.project / "lib", "near")
    saving = "        open('near.py', 'w').write('value = 2')\n        listed = "
    project.write("lib/backend.py", project.read("lib/backend.py").replace("        listed = ", saving))
    project("create", "--no-verify", "--with", "./lib")
    assert "[local-package-changed]" in warning_of_run(project)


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
    arguments = (
        [LocalPackage("pkg", ".", False)],
        write_files(tmp_path / "project", source),
        write_files(tmp_path / "prefix", record),
    )
    before = fingerprints(*arguments)
    write_files(tmp_path / "project", written)
    assert (fingerprints(*arguments) != before) == counts
