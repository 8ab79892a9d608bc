"""Catch files that were damaged in the unpacked caches. They are hard links, so an edit in one environment reaches all.

Every file's size is checked. Only a file written since its package was last found sound is hashed.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from envbuilder.environment.downloads import unpacked_mark
from envbuilder.environment.listings import ListedFile, dist_infos, has_sha256, wheel_files
from envbuilder.locking.packages import LockedPackage
from envbuilder.model.specifiers import normalise
from envbuilder.system import files


def _is_sound(package: LockedPackage, folder: Path, listed: Iterable[ListedFile]) -> bool:
    mark = unpacked_mark(package)
    sound_at = mark.stat().st_mtime_ns if mark.exists() else None
    base, rehashed = files.long_path(folder) + os.sep, False
    for name, size, digest in listed:
        path = base + (name if os.sep == "/" else name.replace("/", os.sep))
        try:
            status = os.stat(path)
        except OSError:
            return False
        if status.st_size != size:
            return False
        if sound_at and status.st_mtime_ns > sound_at:
            rehashed = True
            if not has_sha256(Path(path), digest):
                return False
    if rehashed or not sound_at:
        mark.touch()
    return True


def conda_cache_folders(package: LockedPackage) -> list[Path]:
    stem = package.filename.removesuffix(".conda").removesuffix(".tar.bz2")
    return [path for path in (files.cache() / "conda").glob(f"{stem}*") if path.is_dir()]


def _conda_listing(info: Path) -> list[ListedFile] | None:
    if (info / "files").exists() and not (info / "paths.json").exists():
        return []  # the oldest packages list only names
    try:
        paths = json.loads((info / "paths.json").read_bytes())["paths"]
        return [
            ListedFile(p["_path"], p["size_in_bytes"], p["sha256"])
            for p in paths
            if p["path_type"] == "hardlink" and "sha256" in p
        ]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def damaged_conda(packages: Sequence[LockedPackage]) -> list[LockedPackage]:
    """Looks at the cache, whose files have not had a prefix patched into them."""
    damaged = []
    for package in packages:
        for folder in conda_cache_folders(package):
            listed = _conda_listing(folder / "info")
            if listed is None or not _is_sound(package, folder, listed):
                damaged.append(package)
    return damaged


def damaged_wheels(packages: Sequence[LockedPackage], prefix: Path) -> list[LockedPackage]:
    """Looks at the prefix, since the layout of uv's cache is its own affair."""
    folders = dist_infos(prefix)
    installed = {package: folder for package in packages if (folder := folders.get(normalise(package.name)))}
    listings = {package: wheel_files(folder) for package, folder in installed.items()}
    seen: set[str] = set()
    shared = set()  # two wheels may both ship a file, such as nvidia/__init__.py, and either may win
    for listing in listings.values():
        paths = {file.path for file in listing}
        shared |= seen & paths
        seen |= paths
    damaged = []
    for package in packages:
        own = (file for file in listings.get(package, ()) if file.path not in shared and not file.path.startswith(".."))
        hashed = (file for file in own if file.sha256 and file.size is not None)
        if not listings.get(package) or not _is_sound(package, installed[package].parent, hashed):
            damaged.append(package)
    return damaged
