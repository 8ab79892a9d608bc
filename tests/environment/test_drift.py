"""What was changed in a build by hand is found, each time, and mended."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.files import edit_in_place
from tests.support.marks import first_by_default
from tests.support.real import uv
from tests.support.scenarios import scenario
from tests.support.simulator import AMPERE


def pip(user, command, *packages):
    index = ["--default-index", user.variables["PIP_INDEX_URL"], "--no-cache"] if command == "install" else []
    uv("--no-config", "pip", command, "--python", user.prefix(), *index, *packages)


BY_HAND = {
    "pandas 2.0 was added": lambda user: pip(user, "install", "pandas"),
    "six was changed (six.py)": lambda user: edit_in_place(user.site_packages() / "six.py", "1.16", "6.66"),
    "six 1.16 was removed": lambda user: pip(user, "uninstall", "six"),
    "numpy 2.2.0 was replaced by 1.26.4": lambda user: pip(user, "install", "numpy<2"),
    "numpy was changed (numpy.py)": lambda user: (user.site_packages() / "numpy.py").unlink(),
    "python was changed (README.txt)": lambda user: edit_in_place(user.site_packages() / "README.txt", "here", "away"),
    "mine.pth was added": lambda user: (user.site_packages() / "mine.pth").touch(),
}


@scenario(params=first_by_default(1, BY_HAND))
def mended(installed, param):
    """A change by hand, what `run` said of it, and the `install` that followed."""
    build = installed.prefix()
    BY_HAND[param](installed)
    return SimpleNamespace(change=param, build=build, run=installed.warning_of_run(), install=installed.install())


def test_run_names_the_change(mended):
    assert mended.run.shown_codes == ["lock-drift"] and mended.change in mended.run.said


def test_install_names_the_change_and_where_the_changed_build_is(mended):
    drift = mended.install.finding("lock-drift")
    assert mended.install.changed and mended.change in drift["message"] and str(mended.build) in drift["fix"]


def test_install_gives_a_sound_build_and_keeps_the_changed_one(mended, user):
    shown = user("run", "--", "python", "-c", "import numpy, six; print(numpy.__version__, six.__version__)")
    assert (shown.out, shown.err, user.install().changed) == ("2.2.0 1.16\n", "", False)
    assert mended.build.exists()


def test_a_changed_build_is_not_listed_as_verified(verified, driver):
    assert verified.environments(env=driver | AMPERE)[0]["status"] == "verified"
    pip(verified, "install", "numpy<2")
    (row,) = verified.environments(env=driver | AMPERE)
    assert (row["status"], [item["code"] for item in row["findings"]]) == ("unverified", ["lock-drift"])


@pytest.mark.slow
def test_a_rebuild_for_another_reason_names_what_it_drops(installed):
    pip(installed, "install", "colorama")
    assert "colorama 0.4" in installed.create("--with", "pandas").finding("lock-drift")["message"]


def test_doctor_names_every_change(installed):
    pip(installed, "install", "pandas", "numpy<2")
    drift = installed("doctor", "--env", "tf-gpu", "--json", status=1).finding("lock-drift")
    assert "numpy 2.2.0 was replaced by 1.26.4; pandas 2.0 was added" in drift["message"]


def test_bytecode_and_new_times_are_no_change(installed):
    site = installed.site_packages()
    installed.python("import six", env={"PYTHONPYCACHEPREFIX": "", "PYTHONDONTWRITEBYTECODE": ""})
    (site / "__pycache__").mkdir(exist_ok=True)
    for path in (site / "six.py", site / "nvidia/__init__.py"):  # several wheels ship the second
        edit_in_place(path, "", "")
    assert (installed.warning_of_run().err, installed.install().changed) == ("", False)


@scenario
def edited_through_a_link(locked):
    """Two projects shared six.py, which was edited in the first. In the second, `other`, came `run` and `install`."""
    other = locked.copy_project()
    locked.install()
    locked.install(cwd=other)
    with (locked.site_packages() / "six.py").open("a") as stream:
        stream.write("edited = True\n")
    run = locked.warning_of_run(cwd=other)
    locked.install(cwd=other)
    return SimpleNamespace(other=other, run=run)


@pytest.mark.slow
def test_an_edit_that_reaches_another_project_is_seen_there(edited_through_a_link):
    assert edited_through_a_link.run.shown_codes == ["lock-drift"] and "six.py" in edited_through_a_link.run.err


@pytest.mark.slow
def test_mending_the_other_project_leaves_the_edit_where_it_was_made(edited_through_a_link, user):
    is_edited = "import six; print(hasattr(six, 'edited'))"
    assert (user.python(is_edited, cwd=edited_through_a_link.other), user.python(is_edited)) == ("False", "True")


@scenario
def include_folder(provable, registry):
    """A package's include/, which holds a C header and a Python module."""
    registry.add_wheel("headers", "1.0", content={"headers/include/a.h": "int a;", "headers/include/b.py": "a;"})
    provable.create("--with", "headers")
    return provable.site_packages() / "headers/include"


CHANGES = {"edited": lambda path: edit_in_place(path, "a;", "b;"), "deleted": Path.unlink}


@pytest.mark.parametrize("change", first_by_default(1, CHANGES))
@pytest.mark.slow
def test_verify_also_checks_headers(include_folder, user, change):
    CHANGES[change](include_folder / "a.h")
    assert "lock-drift" in user("verify", "--allow-no-gpu", "--json").codes("warning")


@pytest.mark.parametrize("change", CHANGES)
def test_run_checks_code_even_among_headers(include_folder, user, change):
    CHANGES[change](include_folder / "b.py")
    assert "b.py" in user.warning_of_run().err
