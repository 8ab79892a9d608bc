"""The files that `init` adds to a project besides the manifest."""

from __future__ import annotations

import re
from pathlib import Path

from envbuilder.project.userfile import UserFile
from envbuilder.system import files, generated
from envbuilder.system.templates import render
from envbuilder.system.textio import read_project_file

MAKE_INCLUDE = "envbuilder.mk"
_GOALS = ("env", "lock", "verify", "check")


def is_users(path: Path) -> bool:
    """Whether replacing the file would lose something that a person wrote."""
    return path.exists() and not (path.is_file() and generated.is_intact(read_project_file(path)))


def write_generated(path: Path, body: str) -> bool:
    """True if the file changed. The caller has checked `is_users`."""
    text = generated.stamp(body)
    if path.exists() and read_project_file(path) == text:
        return False
    files.write_atomically(path, text)
    return True


def makefile_of(root: Path) -> Path:
    """The one that make would read."""
    present = {path.name for path in root.iterdir()}
    return root / next((name for name in ("GNUmakefile", "makefile") if name in present), "Makefile")


def make_goals(makefile: Path) -> dict[str, str]:
    """Our goals' names; one that the Makefile has already gets a prefix."""
    text = makefile.read_bytes().decode(errors="replace") if makefile.exists() else ""
    rules = re.findall(r"(?m)^([^\s#:=][^#:=\n]*):(?!=)", text)
    taken = {word for rule in rules for word in rule.split()}
    return {goal: f"envbuilder-{goal}" if goal in taken else goal for goal in _GOALS}


def render_make_include(manifest: Path, name: str, goals: dict[str, str]) -> str:
    return render(MAKE_INCLUDE, manifest=manifest.name, name=name, goals=goals)


def include_in_makefile(makefile: Path) -> bool:
    """Append one line, leaving every byte before it alone. At the end, it cannot become the default goal."""
    file = UserFile.read(makefile)
    before = file.data or b""
    if re.search(rb"(?m)^ *-?include .*\b" + re.escape(MAKE_INCLUDE).encode(), before):
        return False
    end = b"\r\n" if b"\r\n" in before else b"\n"
    gap = b"" if not before else end if before.endswith(b"\n") else end * 2
    file.save_bytes(before + gap + f"include {MAKE_INCLUDE}".encode() + end)
    return True
