"""The repository keeps its own promises: import directions, formats that stay readable, and true docs."""

import ast
import re
import shlex
import shutil
import subprocess
import sys

import click
import pytest

import envbuilder
from envbuilder.cli.main import cli as command
from tests.support.user import ROOT

# A module imports only from rows above its own. Modules directly under envbuilder/ are the first row.
LAYERS = [
    "model",
    "system",
    "registry",
    "machine",
    "catalog",
    "cuda",
    "frameworks",
    "selection",
    "project",
    "locking",
    "environment",
    "diagnosis",
    "verify",
    "workflows",
    "cli",
]
SOURCES = sorted((ROOT / "envbuilder").rglob("*.py"))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def row(name):
    return LAYERS.index(name) if name in LAYERS else -1


def test_imports_point_upwards():
    for path in SOURCES:
        own = path.relative_to(ROOT / "envbuilder").parts[0]
        if own not in ("__init__.py", "__main__.py", "api.py"):
            assert own in LAYERS or own.endswith(".py")
            wrong = [
                name
                for name in imports_of(path)
                if name.startswith("envbuilder.") and row(name.split(".")[1]) > row(own)
            ]
            assert wrong == [], path


def test_selection_does_no_io():
    for path in (ROOT / "envbuilder" / "selection").glob("*.py"):
        assert not [
            n
            for n in imports_of(path)
            if re.match(r"os|pathlib|subprocess|envbuilder\.(files|registry|.*loader|.*live)", n)
        ]


def test_the_architecture_page_has_the_layers_in_order():
    assert (
        re.findall(r"(?m)^\| `(\w+)/`", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"))[: len(LAYERS)]
        == LAYERS
    )


@pytest.mark.parametrize("arguments", [["plan"], ["detect"], ["check", "--tf", "2.10"], ["--help"]])
def test_quick_commands_load_no_heavy_library(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "envbuilder", *arguments],
        capture_output=True,
        text=True,
        check=False,
    )
    assert "click" in done.stderr and not re.search(
        r"\| +(conda_lock|rattler|rich|jinja2|requests|tomlkit)\n", done.stderr
    )


def test_the_public_api(tmp_path):
    page = (ROOT / "docs" / "python-api.md").read_text(encoding="utf-8")
    assert all(getattr(envbuilder, name) and f"`{name}" in page for name in envbuilder.__all__)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})


def test_every_command_in_the_docs_parses():
    lines = [
        line for page in PAGES for line in re.findall(r"(?m)^envbuilder [^|>#\n]*", page.read_text(encoding="utf-8"))
    ]
    assert len(lines) > 25
    for line in lines:
        words, found = shlex.split(line)[1:], command
        while isinstance(found, click.Group):
            found = found.get_command(click.Context(found), words.pop(0))
        known = {option for parameter in found.params for option in (*parameter.opts, *parameter.secondary_opts)}
        assert {word for word in words[: [*words, "--"].index("--")] if re.match(r"--?[a-z]", word)} <= known, line


def test_the_docs_name_every_command_and_link_to_what_exists():
    reference = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    assert [name for name in command.list_commands(None) if f"`{name}" not in reference] == []
    for page in PAGES:
        assert all(
            (page.parent / link).exists()
            for link in re.findall(r"\]\(([\w./-]+)[)#]", page.read_text(encoding="utf-8"))
        ), page


def test_our_own_locks_are_fresh_portable_and_suit_their_targets(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    for name in ("kepler", "pascal", "turing-old-driver", "ampere", "hopper"):
        cli("lock", name, "--check")
        assert "://" not in (ROOT / "locks" / name / "conda-lock.yml").read_text(encoding="utf-8")
    cli("check", "locks/kepler/conda-lock.yml", "--gpu", "K80", "--driver", "470.82")


def test_files_of_format_1_still_open(cli, tmp_path):
    """Never regenerate tests/data/format-1: it is what users have stored."""
    shutil.copytree(ROOT / "tests" / "data" / "format-1", tmp_path, dirs_exist_ok=True)
    assert len(cli("lock", "--check", "--json").json["files"]) == 2
    assert (
        cli("check", "locks/tf-gpu/conda-lock.yml", "--from", "machine.json", "--json").json["pins"]["tensorflow"]
        == "2.11.1"
    )
