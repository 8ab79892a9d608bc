"""A user's file keeps every byte that was not edited, and every edit that someone else made."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuilder.model.errors import FileChangedError
from envbuilder.project.userfile import UserFile
from envbuilder.system.textio import plain
from tests.support.user import MANIFEST

PIECES = ["a", "b = 1", " ", "\u00a0", "\u00e9", "\n", "\r\n", "\u2028"]
COMMANDS = [["lock"], ["create", "--no-verify"]]


def after_inserting_x(before, after):
    path = Path("file").absolute()
    path.write_bytes((before + after).encode())
    UserFile.read(path).save_text(f"{plain(before)}X{plain(after)}")
    return path.read_bytes().decode()


@given(st.lists(st.sampled_from(PIECES), max_size=26), st.data())
def test_an_insertion_keeps_every_other_byte(pieces, data):
    distinct = [piece + letter for piece, letter in zip(pieces, "αβγδεζηθικλμνξοπρστυφχψωϑϕ", strict=False)]
    text = re.findall(r"(?s)\r\n|.", "".join(distinct))
    place = data.draw(st.integers(0, len(text)))
    before, after = "".join(text[:place]), "".join(text[place:])
    assert after_inserting_x(before, after) == f"{before}X{after}"


@pytest.mark.xfail(strict=True, reason="where the text repeats itself, the comparison pairs the wrong characters")
def test_an_insertion_among_spaces_keeps_a_no_break_space():
    assert after_inserting_x(" ", " \u00a0") == " X \u00a0"


@pytest.mark.parametrize("before", [None, "a\n"])
def test_a_file_that_was_saved_meanwhile_is_not_written(tmp_path, before):
    path = tmp_path / "file"
    if before:
        path.write_text(before)
    file = UserFile.read(path)
    path.write_text("theirs")
    with pytest.raises(FileChangedError):
        file.save_text("ours")
    assert (path.read_text(), list(tmp_path.glob(".*"))) == ("theirs", [])


@pytest.fixture
def edited(project, registry):
    """The text that someone saves as the manifest while the next command is solving."""
    text = project.read(MANIFEST) + 'pip = ["colorama"]\n'
    registry.at_next_request(lambda: project.write(MANIFEST, text))
    return text


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_a_manifest_that_is_saved_during_a_command_stays_and_is_warned_of(edited, user, command):
    assert "lock-stale" in user(*command, "--json").codes("warning")
    assert user.read(MANIFEST) == edited


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_a_command_with_an_edit_of_its_own_gives_way_and_writes_nothing(edited, user, command):
    assert user(*command, "--with", "pandas", "--json", status=1).code == "file-changed"
    assert user.read(MANIFEST) == edited and not (user.project / "locks").exists()
