"""Run the manual's examples, and rewrite the output of those that are no longer true.

    tools/examples.py                            the offline examples of every page
    tools/examples.py --kind real README.md      those that install real packages (4 GB of downloads)
    tools/examples.py --kind checkout            the walk-throughs, on a copy of the source

CONTRIBUTING.md, under "Change the manual", describes how an example is written. tests/docs/ runs the same code.
"""

from __future__ import annotations

import argparse
import contextlib
import difflib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, get_args
from unittest import mock

from envbuilder.cli.main import run

Kind = Literal["offline", "real", "checkout"]
KINDS: tuple[Kind, ...] = get_args(Kind)

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md")))
CUT = "..."

_FENCE = re.compile(r"^```(\w*)(.*)\n((?:.*\n)*?)```$", re.MULTILINE)
_COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_SECONDS_FOR_A_COMMAND = 1500
# Settings of whoever runs the examples that would change what is printed.
_PERSONAL = ("FORCE_COLOR", "TTY_COMPATIBLE", "CONDA_EXE", "VIRTUAL_ENV", "PYTHONPATH")


# Reading a page


class Block(NamedTuple):
    """A fenced block. Its options are the words after its language, such as `real` or `file=train.py`."""

    language: str
    options: dict[str, str]
    text: str
    offset: int  # of the text in its page

    @property
    def kind(self) -> Kind:
        return next((kind for kind in KINDS if kind in self.options), "offline")


class Example(NamedTuple):
    """A command, with the output and the exit status that the page gives it."""

    command: str
    shown: str
    status: int
    offset: int  # of `shown` in its page


def blocks_in(page: Path) -> list[Block]:
    blocks = []
    for fence in _FENCE.finditer(page.read_text(encoding="utf-8")):
        options = {name: value for name, _, value in (word.partition("=") for word in fence[2].split())}
        blocks.append(Block(fence[1], options, fence[3], fence.start(3)))
    return blocks


def examples_in(block: Block) -> list[Example]:
    if block.language != "console":
        return []
    status = int(block.options.get("exit", 0))
    return [
        Example(found[1], found[2], status, block.offset + found.start(2)) for found in _COMMAND.finditer(block.text)
    ]


def pages_with(kind: Kind) -> list[Path]:
    return [page for page in PAGES if any(block.kind == kind and examples_in(block) for block in blocks_in(page))]


# Comparing output


def matches(shown: str, printed: str) -> bool:
    """Return whether `shown` is `printed` with parts cut: `...` alone is any lines, and within a line any text."""
    pattern = ""
    for line in shown.splitlines():
        if line.strip() == CUT:
            pattern += r"(?:.*\n)*?"
        else:
            pattern += ".*".join(map(re.escape, line.split(CUT))) + r"\n"
    return re.fullmatch(pattern, printed) is not None


def refreshed(shown: str, printed: str) -> str:
    """Return `shown` made true. Only the passages that differ are replaced, so the cuts elsewhere stay."""
    if matches(shown, printed):
        return shown
    old, new = shown.splitlines(keepends=True), printed.splitlines(keepends=True)
    text = ""
    for _, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        was, now = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        text += was if matches(was, now) else now
    return text


class Outcome(NamedTuple):
    """What an example's command really did."""

    example: Example
    status: int
    printed: str

    @property
    def is_true(self) -> bool:
        return self.status == self.example.status and matches(self.example.shown, self.printed)

    def __str__(self) -> str:
        return (
            f"$ {self.example.command}\n"
            f"---- the page shows (exit {self.example.status}):\n{self.example.shown}"
            f"---- it printed (exit {self.status}):\n{self.printed}"
        )


# Following a page


class Reader:
    """Someone who follows a page in an 80-column terminal, starting in an empty folder, without conda."""

    def __init__(self, kind: Kind, home: Path, cache: Path) -> None:
        self.kind = kind
        self.home = home.resolve()
        self.folder = self.home / "project"
        self.folder.mkdir(parents=True)
        self.variables = _variables(self.home, cache)
        if kind == "checkout":
            _copy_checkout(self.folder)
            self.variables["PYTHONPATH"] = str(self.folder)

    def follow(self, page: Path) -> Iterator[Outcome]:
        """Write the page's files and run its examples of this kind, in the page's order."""
        for block in blocks_in(page):
            if block.kind == self.kind:
                self._change_files(block)
                self.variables["COLUMNS"] = "" if "unwrapped" in block.options else "80"
                yield from map(self._try, examples_in(block))

    def _change_files(self, block: Block) -> None:
        if name := block.options.get("file"):
            (self.folder / name).write_text(block.text, encoding="utf-8")
        elif name := block.options.get("append"):
            path = self.folder / name
            path.write_text(f"{path.read_text(encoding='utf-8')}\n\n{block.text}", encoding="utf-8")
        elif name := block.options.get("patch"):
            _patch(self.folder / name, block.text)

    def _try(self, example: Example) -> Outcome:
        program, *arguments = shlex.split(example.command)
        if program == "cd":
            self.folder = (self.folder / arguments[0]).resolve(strict=True)
            status, text = 0, ""
        elif self.kind != "offline":
            status, text = self._run_in_shell(example.command)
        elif program == "envbuilder":
            status, text = self._run_here(arguments)
        elif program == "cat":
            status, text = 0, (self.folder / arguments[0]).read_text(encoding="utf-8")
        else:
            raise ValueError(f"an offline example can run only envbuilder, cat and cd: {example.command}")
        text = text.replace(str(self.home), "~").replace(os.sep, "/")
        return Outcome(example, status, "".join(f"{line.rstrip()}\n" for line in text.splitlines()))

    def _run_here(self, arguments: Sequence[str]) -> tuple[int, str]:
        screen, before = io.StringIO(), Path.cwd()
        os.chdir(self.folder)
        try:
            with (
                mock.patch.dict(os.environ, self.variables, clear=True),
                contextlib.redirect_stdout(screen),
                contextlib.redirect_stderr(screen),
            ):
                return run(arguments), screen.getvalue()
        finally:
            os.chdir(before)

    def _run_in_shell(self, command: str) -> tuple[int, str]:
        done = subprocess.run(
            ["sh", "-c", command],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=_SECONDS_FOR_A_COMMAND,
            check=False,
        )
        return done.returncode, done.stdout


def _variables(home: Path, cache: Path) -> dict[str, str]:
    """Return a reader's environment. HOME stays, since the settings for the registries are there."""
    kept = {name: value for name, value in os.environ.items() if name not in _PERSONAL}
    folders = [folder for folder in os.get_exec_path() if not _has_conda(folder)]
    own = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *folders]),
        "ENVBUILDER_HOME": str(home / ".local" / "share" / "envbuilder"),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_AUTHOR_NAME": "reader",
        "GIT_COMMITTER_NAME": "reader",
        "EMAIL": "reader@example.org",
    }
    return {"ENVBUILDER_CACHE": str(cache)} | kept | own


def _has_conda(folder: str) -> bool:
    return any(shutil.which(name, path=folder) for name in ("conda", "mamba", "micromamba"))


def _copy_checkout(folder: Path) -> None:
    for name in ("envbuilder", "templates", "tests"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "pyproject.toml", folder)


def _patch(path: Path, diff: str) -> None:
    """Apply one hunk that has no header. Its unchanged and removed lines must stand in the file exactly once."""
    lines = diff.splitlines(keepends=True)
    old = "".join(line[1:] for line in lines if not line.startswith("+"))
    new = "".join(line[1:] for line in lines if not line.startswith("-"))
    text = path.read_text(encoding="utf-8")
    if text.count(old) != 1:
        raise ValueError(f"{path.name} has these lines {text.count(old)} times, not once:\n{old}")
    path.write_text(text.replace(old, new), encoding="utf-8")


# Rewriting a page


def rewrite(page: Path, outcomes: Sequence[Outcome]) -> None:
    """Put the real output into the page, for commands that ended as the page says. A new failure is not recorded."""
    text = page.read_text(encoding="utf-8")
    for example, status, printed in reversed(outcomes):
        if status == example.status:
            end = example.offset + len(example.shown)
            text = text[: example.offset] + refreshed(example.shown, printed) + text[end:]
    page.write_text(text, encoding="utf-8", newline="\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kind", choices=KINDS, default="offline")
    parser.add_argument("pages", nargs="*", type=Path)
    options = parser.parse_args()
    has_failed = False
    with tempfile.TemporaryDirectory() as scratch:
        for page in options.pages or pages_with(options.kind):
            reader = Reader(options.kind, Path(scratch, page.stem), Path(scratch, "cache"))
            untrue = [outcome for outcome in reader.follow(page) if not outcome.is_true]
            for outcome in untrue:
                if outcome.status == outcome.example.status:
                    print(f"{page.name}: rewrote {outcome.example.command}")
                else:
                    has_failed = True
                    print(f"{page.name}: left as it is, since its exit status differs:\n{outcome}")
            if untrue:
                rewrite(page, untrue)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
