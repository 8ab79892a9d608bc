"""The folders that hold an environment's numbered builds, and whose each one is.

An environment's own folder in the home is such a place. `--prefix PATH` makes another, `.NAME.envbuilder` beside
PATH, which outlives a copy or a move of the home. It therefore names its owner.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
from pathlib import Path

from envbuilder.environment.layout import read_state, write_state
from envbuilder.system import files

STATE_NAME = "state.json"
_SUFFIX = ".envbuilder"
_OWNER_NAME = ".envbuilder-owner"  # the owner's folder name, which is all that release 1 wrote
_OWNER_PATH = ".envbuilder-owner.json"
_SAVING_SECONDS = 5  # the longest from writing a file to giving it its name
_BUILD = r"g[0-9]+"
# What else envbuilder puts in a place. The state goes last, so that an interrupted removal can be finished.
_FURNITURE = ("link", "logs", "bytecode", ".*.tmp", ".gitignore", _OWNER_PATH, _OWNER_NAME, STATE_NAME)


def place_beside(prefix: Path) -> Path:
    return prefix.with_name(f".{prefix.name}{_SUFFIX}")


def builds_in(place: Path) -> list[Path]:
    found = place.iterdir() if place.is_dir() and not files.is_link(place) else ()
    return [path for path in found if re.fullmatch(_BUILD, path.name) and not files.is_link(path)]


def place_of_link(link: Path) -> Path | None:
    """The place beside `link`, if that is a link to a build such as `--prefix` makes. The link may dangle."""
    target = Path(os.readlink(link)) if files.is_link(link) else Path()
    is_ours = re.fullmatch(_BUILD, target.name) and target.parent.name.endswith(_SUFFIX)
    return link.with_name(target.parent.name) if is_ours else None


def is_marked(place: Path) -> bool:
    """Whether envbuilder made this folder."""
    return not files.is_link(place) and os.path.isfile(place / _OWNER_NAME)


def mark(place: Path, owner: Path) -> None:
    """Make `place` the property of the environment whose folder is `owner`."""
    files.write_atomically(place / _OWNER_NAME, owner.name)
    write_state(place / _OWNER_PATH, {"folder": str(owner)})
    files.write_atomically(place / ".gitignore", "*\n")


def rival_owner(place: Path, asker: Path) -> Path | None:
    """The folder of the environment that has `place`, unless that is `asker`.

    A place has no owner once that environment is gone, or looks for it elsewhere because the place was moved.
    """
    owner = _named_owner(place, asker) if is_marked(place) else None
    if not owner or files.is_same(owner, asker):
        return None
    try:
        os.stat(owner / STATE_NAME)
    except PermissionError:  # another user's
        return owner
    except OSError:
        return None
    listed = (read_state(owner / STATE_NAME) or {}).get("places", [])
    return owner if any(files.is_same(Path(path), place) for path in listed) else None


def is_claim_doubtful(place: Path, asker: Path) -> bool:
    """Whether nothing says which home made `place`, and the asker's looks like a copy.

    Its builds may then be used, and not deleted. A copy of a file keeps the time at which it was written, and not the
    time at which it came to be.
    """
    if _recorded_owner(place) or _home_of_release_1(place):
        return False
    status = (asker / STATE_NAME).stat()
    return status.st_ctime - status.st_mtime > _SAVING_SECONDS


def names_owner(place: Path, owner: Path) -> bool:
    """Whether the place records the environment in the folder `owner` as its owner."""
    recorded = _recorded_owner(place)
    return recorded is not None and files.is_same(recorded, owner)


def _recorded_owner(place: Path) -> Path | None:
    folder = (read_state(place / _OWNER_PATH) or {}).get("folder")
    return Path(folder) if folder else None


def _named_owner(place: Path, asker: Path) -> Path:
    if recorded := _recorded_owner(place):
        return recorded
    name = (place / _OWNER_NAME).read_text(encoding="utf-8", errors="replace")
    home = _home_of_release_1(place)
    return home / "envs" / name if home else asker.with_name(name)


def _home_of_release_1(place: Path) -> Path | None:
    """The home that made a place. Release 1 did not name it, but rattler noted where it unpacked each package."""
    with contextlib.suppress(OSError, ValueError, LookupError, StopIteration):
        record = json.loads(next(place.glob("g*/conda-meta/*.json")).read_bytes())
        cache = Path(record["extracted_package_dir"]).parents[1]
        return cache.parent if cache.name == "cache" else None  # ENVBUILDER_CACHE puts it elsewhere
    return None


def clear_away(place: Path) -> None:
    """Delete a place that has no builds left. Anything of the user's in it stays, and then the folder does too."""
    if not builds_in(place):
        for pattern in _FURNITURE:
            for path in place.glob(pattern):
                files.remove_tree(path)
        with contextlib.suppress(OSError):
            place.rmdir()
