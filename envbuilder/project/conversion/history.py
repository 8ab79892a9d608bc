"""Ask git when a file was last changed."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from envbuilder.system import processes

_SECONDS = 20


def last_commit_day(paths: Sequence[Path]) -> str:
    """Return the day of the last commit to any of these files; empty where git cannot tell."""
    return max(_last_commit_day(path.resolve()) for path in paths)


def _last_commit_day(path: Path) -> str:
    # Checking a signature would run a program that the repository's settings name.
    log = ("log", "-1", "--no-show-signature", "--date=short", "--format=%ad %P", "--", path.name)
    day, _, parents = _git(path.parent, *log).partition(" ")
    # The first commit of a shallow clone seems to add every file.
    if day and not parents and _git(path.parent, "rev-parse", "--is-shallow-repository") == "true":
        return ""
    return day


def _git(folder: Path, *arguments: str) -> str:
    """Return what git prints; nothing if it fails or is not installed."""
    git = shutil.which("git")
    if not git:
        return ""
    done = processes.run([git, "--literal-pathspecs", "-C", str(folder), *arguments], timeout=_SECONDS)
    return done.output.strip() if done.status == 0 else ""
