"""Where things lie in a prefix, and the JSON files that envbuilder keeps about it."""

import json
import os
import sys
from pathlib import Path

from envbuilder.model.documents import Json
from envbuilder.model.errors import NewerFormatError
from envbuilder.project.lock_paths import LOCK_NAME
from envbuilder.system import files

WINDOWS = sys.platform == "win32"
STORE_FORMAT = 1
# Both lie at the top of a prefix.
OWN_FOLDER = ".envbuilder"
CONDA_META = "conda-meta"
# The hook by which a build's Python activates itself. Both lie in site-packages, and the second is written last.
HOOK_MODULE = "_envbuilder_start.py"
HOOK_CALL = "envbuilder-start.pth"


def python_of(prefix: Path) -> Path:
    """Return the prefix's interpreter."""
    return prefix / "python.exe" if WINDOWS else prefix / "bin" / "python"


def site_packages_of(prefix: Path) -> list[Path]:
    """Return the prefix's site-packages folders, each once. conda links lib/python3.1 to lib/python3.10."""
    found = [*prefix.glob("lib/python*/site-packages"), prefix / "Lib" / "site-packages"]
    return [path for path in found if path.is_dir() and not path.parent.is_symlink()]


def has_hook(prefix: Path) -> bool:
    """Return whether the prefix's Python activates itself. That of a build by release 1 does not."""
    return all(os.path.exists(site / name) for site in site_packages_of(prefix) for name in (HOOK_MODULE, HOOK_CALL))


def lock_copy_of(prefix: Path) -> Path:
    """Return the file with the lock that a prefix was installed from. It is written once the packages are in."""
    return prefix / OWN_FOLDER / LOCK_NAME


def read_versioned(path: Path) -> Json | None:
    """Read one of our JSON files; None if it is missing, damaged or someone else's. A newer format raises."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    if not isinstance(content, dict) or "version" not in content:
        return None
    if content["version"] != STORE_FORMAT:
        raise NewerFormatError("environment", content["version"], STORE_FORMAT, where=str(path))
    return content


def write_versioned(path: Path, content: Json) -> None:
    """Write one of our JSON files in one step, with the version of its format."""
    files.write_atomically(path, json.dumps({"version": STORE_FORMAT, **content}))
