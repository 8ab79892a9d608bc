"""List the files in a folder that look like dependency files. None of them is read."""

import re
from pathlib import Path

_SUBFOLDERS = ("requirements", "docker", "envs")
_NAMES = (
    r"(uv|poetry|pixi|pipfile)\.lock|pipfile|pyproject\.toml|setup\.(py|cfg)|spec-?file\.txt"
    r"|(.*[._-])?(environment|env|conda)([._-].*)?\.ya?ml|(.*[._-])?requirements([._-].*)?\.(txt|in)"
    r"|(.*[._-])?(docker|container)file([._-].*)?"
    r"|requirements/.*\.(txt|in)|envs/.*\.ya?ml"
)
_NOT_OF_USERS = r"conda-lock\.ya?ml"


def candidates_in(folder: Path) -> list[Path]:
    """Return the likely files in a folder and in its customary subfolders, by name."""
    places = [place for place in (folder, *(folder / name for name in _SUBFOLDERS)) if place.is_dir()]
    paths = sorted(path for place in places for path in place.iterdir())
    return [path for path in paths if _is_likely(path, folder) and path.is_file()]


def _is_likely(path: Path, folder: Path) -> bool:
    if path.name.startswith(".") or re.fullmatch(_NOT_OF_USERS, path.name):
        return False
    spellings = (path.name, path.relative_to(folder).as_posix())
    return any(re.fullmatch(_NAMES, spelling, re.IGNORECASE) for spelling in spellings)
