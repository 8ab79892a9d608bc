"""The folders that environments have in envbuilder's home. Each is named after its environment and its project."""

import contextlib
import os
import re
from pathlib import Path

from envbuilder.environment.layout import read_versioned
from envbuilder.model.errors import InputError
from envbuilder.system import files

ENVIRONMENTS_FOLDER = "envs"  # in the home
STATE_NAME = "state.json"  # in each environment's folder
_PROJECT_ID_LENGTH = 8


def folders_in(home: Path) -> list[Path]:
    """Return the folder of each environment in a home."""
    try:
        return sorted((home / ENVIRONMENTS_FOLDER).iterdir())
    except OSError:
        return []


def project_id(project: Path, home: Path | None = None) -> str:
    """Return the end of the names of a project's folders in the home.

    It is a hash of the path at which the project was first built. A project that the home knows by another path, such
    as through a link left behind after a move, keeps the id that it has.
    """
    known = _projects_by_id(home or files.home())
    # The spelling is tried first, since looking at every other project's folder could wait on a dead mount.
    for known_id, path in known.items():
        if path == project:
            return known_id
    for known_id, path in known.items():
        if files.is_same(path, project):
            return known_id

    seed = os.fsencode(os.path.normcase(project))
    while _id_from(seed) in known:  # a project that has moved on may have taken this path's hash with it
        seed += b"+"
    return _id_from(seed)


def without_project_id(folder_name: str) -> str:
    """Return the environment's name within the name of its folder. Any other text is returned as it is."""
    return re.sub(rf"-[0-9a-f]{{{_PROJECT_ID_LENGTH}}}$", "", folder_name)


def _id_from(seed: bytes) -> str:
    import hashlib

    return hashlib.sha256(seed).hexdigest()[:_PROJECT_ID_LENGTH]


def _projects_by_id(home: Path) -> dict[str, Path]:
    projects = {}
    for folder in folders_in(home):
        with contextlib.suppress(InputError):  # another project's newer format is no obstacle to this one
            stored = read_versioned(folder / STATE_NAME) or {}
            if stored.get("project"):
                _, _, known_id = folder.name.rpartition("-")
                projects[known_id] = Path(str(stored["project"]))
    return projects
