"""The stable paths of an environment: links that lead to its current builds.

`owner` is always the environment's folder in the home.
"""

import contextlib
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuilder.environment import places
from envbuilder.model.errors import InTheWayError
from envbuilder.system import files

LINK_NAME = "current"  # in the environment's folder, unless --prefix puts the link elsewhere


def is_own_link(link: Path, owner: Path) -> bool:
    """Return whether `link` is a link that the environment may replace or delete."""
    if files.is_same(link.parent, owner):
        return files.is_link(link)
    place = places.place_of_link(link)
    return place is not None and not places.rival_owner(place, owner)


def own_links(recorded: Sequence[Path], owner: Path) -> list[Path]:
    """Return the environment's links: those in its folder, and those of `recorded` that lie elsewhere."""
    outside = [link for link in recorded if link.parent.name != owner.name]
    return [link for link in (*owner.glob(f"{LINK_NAME}*"), *outside) if is_own_link(link, owner)]


def mend(wanted: Mapping[Path, Path], recorded: Sequence[Path], owner: Path) -> None:
    """Make each link in `wanted` lead to its build, and delete the environment's other links."""
    for link in own_links(recorded, owner):
        if not any(is_same_link(link, other) for other in wanted):
            link.unlink(missing_ok=True)
    for link, prefix in wanted.items():
        if files.is_same(link, prefix):
            continue
        if places.is_empty_folder(link):
            link.rmdir()
        if os.path.lexists(link) and not is_own_link(link, owner):
            raise InTheWayError(f"{link} is in the way, and is not envbuilder's", hint="move it and run this again")
        _point(link, prefix)


def remove_failed_junctions(owner: Path) -> None:
    """Delete the empty folders that Windows leaves where it could not make a link."""
    for path in owner.glob(f"{LINK_NAME}*"):
        if places.is_empty_folder(path):
            path.rmdir()


def is_same_link(first: Path, second: Path) -> bool:
    """Return whether two paths name one link, wherever that leads."""
    return first.name == second.name and files.is_same(first.parent, second.parent)


def _point(link: Path, prefix: Path) -> None:
    """Make `link` lead to `prefix`. Outside Windows, it is replaced in one step."""
    if sys.platform == "win32":
        import _winapi

        if files.is_link(link):
            link.unlink()
        # Network drives and exFAT have no junctions; the generation's own path is then the one that is shown.
        with contextlib.suppress(OSError):
            _winapi.CreateJunction(str(prefix), str(link))
    else:
        staged = prefix.with_name(places.STAGED_LINK_NAME)
        staged.unlink(missing_ok=True)
        staged.symlink_to(prefix)
        os.replace(staged, link)
