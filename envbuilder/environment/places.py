"""The folders that hold an environment's numbered builds, and whose each one is.

An environment's own folder in the home is such a place. `--prefix PATH` makes another, `.NAME.envbuilder` beside
PATH, which outlives a copy or a move of the home. It therefore names its owner.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from envbuilder.environment.home import ENVIRONMENTS_FOLDER, STATE_NAME
from envbuilder.environment.layout import CONDA_META, read_versioned, write_versioned
from envbuilder.system import files

# Both lie in a place.
BYTECODE_FOLDER = "bytecode"
STAGED_LINK_NAME = "link"

_SUFFIX = ".envbuilder"
_OWNER_NAME_FILE = ".envbuilder-owner"  # the owner's folder name, which is all that release 1 wrote
_OWNER_PATH_FILE = ".envbuilder-owner.json"
_SAVING_SECONDS = 5  # the longest from writing a file to giving it its name
_BUILD_NAME = r"g[0-9]+"
# What else envbuilder puts in a place. The state goes last, so that an interrupted removal can be finished.
_OTHER_CONTENTS = (
    STAGED_LINK_NAME,
    "logs",
    BYTECODE_FOLDER,
    ".*.tmp",
    ".gitignore",
    _OWNER_PATH_FILE,
    _OWNER_NAME_FILE,
    STATE_NAME,
)


def place_beside(prefix: Path) -> Path:
    """Return the place for the builds of an environment that is to appear at `prefix`."""
    return prefix.with_name(f".{prefix.name}{_SUFFIX}")


def builds_in(place: Path) -> list[Path]:
    """Return the numbered folders in a place. No link is followed."""
    if not place.is_dir() or files.is_link(place):
        return []
    return [path for path in place.iterdir() if re.fullmatch(_BUILD_NAME, path.name) and not files.is_link(path)]


def next_build(place: Path, after: Iterable[Path]) -> Path:
    """Return the path in `place` of a build with a higher number than any of the builds in `after`."""
    last = max((int(build.name.removeprefix("g")) for build in after), default=0)
    return place / f"g{last + 1}"


def is_among(path: Path, others: Iterable[Path]) -> bool:
    """Return whether `path` leads to the same file or folder as any of `others`."""
    return any(files.is_same(path, other) for other in others)


def is_empty_folder(path: Path) -> bool:
    """Return whether this is a folder with nothing in it, and not a link to one."""
    return path.is_dir() and not files.is_link(path) and not any(path.iterdir())


def place_of_link(link: Path) -> Path | None:
    """Return the place beside `link`, if that is a link to a build such as `--prefix` makes. The link may dangle."""
    if not files.is_link(link):
        return None
    target = Path(os.readlink(link))
    if re.fullmatch(_BUILD_NAME, target.name) and target.parent.name.endswith(_SUFFIX):
        return link.with_name(target.parent.name)
    return None


def is_marked(place: Path) -> bool:
    """Return whether envbuilder made this folder."""
    return not files.is_link(place) and os.path.isfile(place / _OWNER_NAME_FILE)


def mark(place: Path, owner: Path) -> None:
    """Make `place` the property of the environment whose folder is `owner`."""
    files.write_atomically(place / _OWNER_NAME_FILE, owner.name)
    write_versioned(place / _OWNER_PATH_FILE, {"folder": str(owner)})
    files.write_atomically(place / ".gitignore", "*\n")


def rival_owner(place: Path, asker: Path) -> Path | None:
    """Return the folder of the environment that has `place`, unless that is `asker`.

    A place has no owner once that environment is gone, or looks for it elsewhere because the place was moved.
    """
    if not is_marked(place):
        return None
    owner = _likely_owner(place, asker)
    if files.is_same(owner, asker):
        return None
    try:
        os.stat(owner / STATE_NAME)
    except PermissionError:  # another user's
        return owner
    except OSError:
        return None
    owners_state = read_versioned(owner / STATE_NAME) or {}
    return owner if is_among(place, map(Path, owners_state.get("places", []))) else None


def is_claim_doubtful(place: Path, asker: Path) -> bool:
    """Return whether nothing says which home made `place`, and the asker's looks like a copy.

    Its builds may then be used, and not deleted. A copy of a file keeps the time at which it was written, and not the
    time at which it came to be.
    """
    if _recorded_owner(place) or _home_of_release_1(place):
        return False
    status = (asker / STATE_NAME).stat()
    return status.st_ctime - status.st_mtime > _SAVING_SECONDS


def names_owner(place: Path, owner: Path) -> bool:
    """Return whether the place records the environment in the folder `owner` as its owner."""
    recorded = _recorded_owner(place)
    return recorded is not None and files.is_same(recorded, owner)


def _recorded_owner(place: Path) -> Path | None:
    stored = read_versioned(place / _OWNER_PATH_FILE) or {}
    return Path(stored["folder"]) if stored.get("folder") else None


def _likely_owner(place: Path, asker: Path) -> Path:
    """Return the folder of the place's owner. If only its name is known, it is taken to be in the asker's home."""
    if recorded := _recorded_owner(place):
        return recorded
    name = (place / _OWNER_NAME_FILE).read_text(encoding="utf-8", errors="replace")
    home = _home_of_release_1(place)
    return home / ENVIRONMENTS_FOLDER / name if home else asker.with_name(name)


def _home_of_release_1(place: Path) -> Path | None:
    """Return the home that made a place. Release 1 did not name it, but rattler noted where it unpacked packages."""
    with contextlib.suppress(OSError, ValueError, LookupError, StopIteration):
        any_package = next(place.glob(f"g*/{CONDA_META}/*.json"))
        unpacked_at = Path(json.loads(any_package.read_bytes())["extracted_package_dir"])
        cache = unpacked_at.parent.parent  # of CACHE/conda/PACKAGE
        return cache.parent if cache.name == "cache" else None  # ENVBUILDER_CACHE puts it elsewhere
    return None


def clear_away(place: Path) -> None:
    """Delete a place that has no builds left. Anything of the user's in it stays, and then the folder does too."""
    if builds_in(place):
        return
    for pattern in _OTHER_CONTENTS:
        for path in place.glob(pattern):
            files.remove_tree(path)
    with contextlib.suppress(OSError):
        place.rmdir()
