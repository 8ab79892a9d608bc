"""A lock is its content, whatever its layout."""

import re
import shutil

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from envbuilder.locking import content
from tests.support.marks import first_by_default
from tests.support.properties import share_of_examples
from tests.support.release import FORMAT_1
from tests.support.scenarios import scenario
from tests.support.user import ENVIRONMENT_FILE, LOCK

LOCK_FILES = (LOCK, ENVIRONMENT_FILE)


def as_prettier(text):
    """Double quotes, one space before a comment, and lists indented under their key."""
    text = re.sub(r"(?m): '([^'\"\n]*)'$", r': "\1"', text).replace("  # ", " # ")
    head, found, packages = text.partition("\npackage:\n")
    return head + found + re.sub(r"(?m)^(?=.)", "  ", packages)


def as_a_yaml_tool(text):
    """Sorted keys and no comments but the first two lines."""
    return "".join(text.splitlines(keepends=True)[:2]) + "---\n" + yaml.safe_dump(yaml.safe_load(text), indent=4)


def as_an_editor(text):
    return text.replace("\n", " \n") + "\n"


@scenario(params=first_by_default(1, [as_prettier, as_a_yaml_tool, as_an_editor]))
def reformatted(installed, param):
    for name in LOCK_FILES:
        assert param(installed.read(name)) != installed.read(name)
        installed.write(name, param(installed.read(name)))
    return installed


def test_a_reformatted_lock_is_neither_stale_nor_ahead_of_the_environment(reformatted):
    assert reformatted("lock", "--check", "--json").codes() == []
    assert (reformatted.install().changed, reformatted.warning_of_run().err) == (False, "")


def test_solving_again_keeps_the_layout(reformatted):
    formatted = reformatted.tree()
    assert (reformatted("lock", "--upgrade", "--json").changed, reformatted.tree()) == (False, formatted)


def test_a_reformatted_lock_is_replaced_without_a_copy(reformatted):
    names = reformatted.tree().keys()
    reformatted("add", "pandas", "--no-install")
    assert reformatted.tree().keys() == names


@pytest.mark.parametrize("reformat", [as_prettier, as_an_editor])
def test_a_reformatted_lock_of_release_1_is_not_stale(cli, tmp_path, reformat):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    for path in (tmp_path / name for name in LOCK_FILES):
        path.write_text(reformat(path.read_text(encoding="utf-8")), encoding="utf-8")
    assert cli("lock", "--check", "--json").codes() == []


@pytest.fixture(scope="module", params=[(name, age) for name in LOCK_FILES for age in ("release 1", "now")], ids=str)
def prettified(request):
    name, age = request.param
    text = (FORMAT_1 / name).read_text(encoding="utf-8")
    return as_prettier(text if age == "release 1" else content.stamp(text.partition("\n")[2]))


def test_a_new_layout_is_no_edit(prettified):
    assert not content.is_edited(prettified)


@share_of_examples(0.1)
@given(data=st.data())
def test_any_changed_value_is_an_edit(prettified, data):
    place = data.draw(st.sampled_from([found.end() - 1 for found in re.finditer(r"(?m)^[^#\n]*\d", prettified)]))
    other_digit = str((int(prettified[place]) + 1) % 10)
    assert content.is_edited(prettified[:place] + other_digit + prettified[place + 1 :])
