"""Where things lie in a prefix, and the JSON files that envbuilder keeps about it."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from envbuilder.model.documents import Json
from envbuilder.model.errors import NewerFormatError
from envbuilder.project.lock_paths import LOCK_NAME
from envbuilder.system import files

STATE_FORMAT = 1
OWN_FOLDER = ".envbuilder"


def python_of(prefix: Path) -> Path:
    return prefix / "python.exe" if sys.platform == "win32" else prefix / "bin" / "python"


def site_packages_of(prefix: Path) -> list[Path]:
    """The prefix's site-packages folders, each once. conda links lib/python3.1 to lib/python3.10."""
    found = [*prefix.glob("lib/python*/site-packages"), prefix / "Lib" / "site-packages"]
    return [path for path in found if path.is_dir() and not path.parent.is_symlink()]


def lock_copy_of(prefix: Path) -> Path:
    """The lock that a prefix was installed from. It is written once, when the packages are in."""
    return prefix / OWN_FOLDER / LOCK_NAME


def read_state(path: Path) -> Json | None:
    """One of our JSON files; None if it is missing, damaged or someone else's."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    if not isinstance(content, dict) or "version" not in content:
        return None
    if content["version"] != STATE_FORMAT:
        raise NewerFormatError("environment", content["version"], STATE_FORMAT, where=str(path))
    return content


def write_state(path: Path, content: Json) -> None:
    files.write_atomically(path, json.dumps({"version": STATE_FORMAT, **content}))
