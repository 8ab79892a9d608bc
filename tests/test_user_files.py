"""A user's file is edited, never rewritten; and a lock is its content, whatever its layout."""

import random
import re
import shutil
import threading

import pytest
import yaml

from envbuilder.locking import content
from envbuilder.model.errors import FileChangedError
from envbuilder.model.requirements import parse_pip
from envbuilder.project.edit import ManifestEditor
from envbuilder.project.manifest import find_manifest
from envbuilder.project.userfile import UserFile
from envbuilder.system.textio import plain
from tests.support.user import ROOT

LOCK_FILES = ("locks/tf-gpu/conda-lock.yml", "locks/tf-gpu/environment.yml")
PYPROJECT = '[project]\nname = "x"\ndescription = "10\u00a0GB"\n\n[tool.envbuilder.environments.tf-gpu]\n'
PYPROJECT += 'pip = ["six"]\u00a0# caf\u00e9\u00a0\n'


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: b"\xff\xfe" + text.replace("\n", "\r\n").encode("utf-16-le"),
        lambda text: text.replace("\n", "\r\n", 2).encode(),
        lambda text: f"[[tool.mypy.overrides]]\na = 1\n\n{text}\n[[tool.mypy.overrides]]\na = 2\n".encode(),
        lambda text: f"[[other]]\na = 1\n\n{text}\n[[other]]\na = 2\n".encode(),
    ],
    ids=["utf-8", "bom", "utf-16", "mixed line ends", "scattered nested array", "scattered array"],
)
def test_only_the_change_is_written(cli, tmp_path, saved):
    path = tmp_path / "pyproject.toml"
    path.write_bytes(saved(PYPROJECT))
    cli("init")
    assert path.read_bytes() == saved(PYPROJECT)
    cli("init", "--with", "pandas")
    assert path.read_bytes() == saved(PYPROJECT.replace('"six"', '"six", "pandas"'))


def test_other_tables_stay_where_they_are_in_any_order(tmp_path):
    tables = ["[project]\nname = 'x'\n", "[tool.ruff]\na = 1\n", "[tool.ruff.lint]\nb = 2\n", "[tool.mypy]\nc = 3\n"]
    tables += [f"[[{name}]]\nd = {number}\n" for name in ("tool.mypy.overrides", "other") for number in (4, 5)]
    tables += ["[tool.envbuilder]\nversion = 1\n", '[tool.envbuilder.environments.tf-gpu]\npip = ["six"]\n']
    chance, path = random.Random(0), tmp_path / "pyproject.toml"
    for _ in range(100):
        text = "\n".join(chance.sample(tables, len(tables)))
        path.write_bytes(text.encode())
        editor = ManifestEditor(find_manifest(tmp_path))
        editor.add_packages("tf-gpu", "pip", [parse_pip("pandas")])
        assert editor.result().text == text.replace('"six"', '"six", "pandas"')


def test_a_legacy_encoding_is_read_and_never_written_back(cli, tmp_path):
    path = tmp_path / "pyproject.toml"
    path.write_bytes(PYPROJECT.encode("cp1252"))
    cli("init")
    refused = cli("init", "--with", "pandas", "--json", status=2).json
    assert (refused["code"], "pyproject.toml:3:" in refused["error"]) == ("bad-encoding", True)
    assert path.read_bytes() == PYPROJECT.encode("cp1252")


def test_an_insertion_keeps_every_other_byte(tmp_path):
    chance, path = random.Random(0), tmp_path / "file"
    for _ in range(200):
        pieces = chance.choices(
            ["a", "b = 1", " ", "\u00a0", "\u00e9", "\n", "\r\n", "\u2028"], k=chance.randint(0, 30)
        )
        place = chance.randint(0, len(pieces))
        before, after = "".join(pieces[:place]), "".join(pieces[place:])
        path.write_bytes((before + after).encode())
        UserFile.read(path).save_text(f"{plain(before)}X{plain(after)}")
        assert path.read_bytes() == f"{before}X{after}".encode()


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


def while_solving(registry, act):
    """Have `act` happen once, when a solver next asks the registry for something."""
    serve, once = registry.content, threading.Lock()

    def content_after_acting(path):
        if once.acquire(blocking=False):
            act()
        return serve(path)

    registry.content = content_after_acting


@pytest.mark.parametrize("command", [["lock"], ["create", "--no-verify"]])
@pytest.mark.parametrize("has_a_change", [False, True])
def test_a_manifest_that_is_saved_during_a_command_keeps_that_edit(project, registry, command, has_a_change):
    edited = project.read("envbuilder.toml") + 'pip = ["colorama"]\n'
    while_solving(registry, lambda: project.write("envbuilder.toml", edited))
    if has_a_change:
        assert project(*command, "--with", "pandas", "--json", status=1).json["code"] == "file-changed"
        assert not (project.project / "locks").exists()
    else:
        assert "lock-stale" in project(*command, "--json").codes("warning")
    assert project.read("envbuilder.toml") == edited


def test_locks_that_are_pulled_during_a_command_stay(locked, registry):
    pulled = locked.tree()
    locked("add", "colorama")
    while_solving(registry, lambda: [locked.write(name, pulled[name]) for name in LOCK_FILES])
    assert locked("add", "pandas", "--json", status=1).json["code"] == "file-changed"
    assert [locked.tree()[name] for name in LOCK_FILES] == [pulled[name] for name in LOCK_FILES]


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


@pytest.mark.parametrize("reformat", [as_prettier, as_a_yaml_tool, as_an_editor])
def test_a_reformatted_lock_is_the_same_lock(installed, reformat):
    for name in LOCK_FILES:
        assert reformat(installed.read(name)) != installed.read(name)
        installed.write(name, reformat(installed.read(name)))
    formatted = installed.tree()
    installed("lock", "--check")
    assert installed("install", "--no-verify", "--json").json["changed"] is False
    assert installed("run", "--", "true").err == ""
    assert (installed("lock", "--upgrade", "--json").json["changed"], installed.tree()) == (False, formatted)
    installed("add", "pandas", "--no-install")
    assert installed.tree().keys() == formatted.keys()


@pytest.mark.parametrize("reformat", [as_prettier, as_an_editor])
def test_so_is_one_of_release_1(cli, tmp_path, reformat):
    shutil.copytree(ROOT / "tests/data/format-1", tmp_path, dirs_exist_ok=True)
    for path in (tmp_path / name for name in LOCK_FILES):
        path.write_text(reformat(path.read_text(encoding="utf-8")), encoding="utf-8")
    cli("lock", "--check")


@pytest.mark.parametrize("name", LOCK_FILES)
@pytest.mark.parametrize("is_release_1", [True, False])
def test_any_changed_value_is_an_edit(name, is_release_1):
    text = (ROOT / "tests/data/format-1" / name).read_text(encoding="utf-8")
    text = as_prettier(text if is_release_1 else content.stamp(text.partition("\n")[2]))
    digits = [found.end() - 1 for found in re.finditer(r"(?m)^[^#\n]*\d", text)]
    assert not content.is_edited(text)
    for place in random.Random(0).sample(digits, 8):
        assert content.is_edited(text[:place] + str((int(text[place]) + 1) % 10) + text[place + 1 :])


def test_lock_says_what_became_of_the_file(project):
    said = [project("lock", *more).out.splitlines()[0] for more in ([], [], ["--with", "pandas"])]
    assert [line.split(" ", 1)[1].partition(":")[0] for line in said] == ["was created", "is up to date", "was updated"]


@pytest.mark.parametrize("name", LOCK_FILES)
def test_a_comment_in_a_lock_is_no_edit_and_is_not_lost(locked, name):
    locked.write(name, locked.read(name) + "# my note\n")
    locked("lock", "--check")
    locked("add", "pandas")
    assert [file for file, data in locked.tree().items() if b"my note" in data] == [f"{name}.edited"]
