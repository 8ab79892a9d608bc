"""Catch files that were damaged in the unpacked caches. They are hard links, so an edit in one environment reaches all.

Every file's size is checked. Only a file written since its package was last found sound is hashed.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from envbuilder.environment.downloads import unpacked_mark
from envbuilder.environment.listings import (
    ListedFile,
    dist_infos,
    has_sha256,
    is_outside_site_packages,
    shared_paths,
    unpacked_conda_files,
    wheel_files,
)
from envbuilder.locking.packages import LockedPackage
from envbuilder.model.specifiers import normalise
from envbuilder.system import files


def damaged_conda(packages: Sequence[LockedPackage]) -> list[LockedPackage]:
    """Return the conda packages whose unpacked copies are damaged.

    It looks at the cache, whose files have not had a prefix patched into them.
    """
    damaged = []
    for package in packages:
        for folder in conda_cache_folders(package):
            listed = unpacked_conda_files(folder)
            if listed is None or not _check_and_mark(package, folder, listed):
                damaged.append(package)
    return damaged


def conda_cache_folders(package: LockedPackage) -> list[Path]:
    """Return the folders into which rattler has unpacked a package."""
    return [path for path in (files.cache() / "conda").glob(f"{package.stem}*") if path.is_dir()]


def damaged_wheels(packages: Sequence[LockedPackage], prefix: Path) -> list[LockedPackage]:
    """Return the wheels that are missing from the prefix or damaged in it.

    It does not look at uv's cache, whose layout is uv's own affair.
    """
    folders = dist_infos(prefix)
    installed = {
        package: folders[normalise(package.name)] for package in packages if normalise(package.name) in folders
    }
    listings = {package: wheel_files(dist_info) for package, dist_info in installed.items()}
    shared = shared_paths((file.path for file in listed) for listed in listings.values())  # any owner may have won
    damaged = []
    for package in packages:
        listed = listings.get(package, [])
        checkable = [file for file in listed if _is_checkable(file) and file.path not in shared]
        if not listed or not _check_and_mark(package, installed[package].parent, checkable):
            damaged.append(package)
    return damaged


def _is_checkable(file: ListedFile) -> bool:
    return bool(file.sha256) and file.size is not None and not is_outside_site_packages(file.path)


def _check_and_mark(package: LockedPackage, folder: Path, listed: Iterable[ListedFile]) -> bool:
    """Return whether the files in `folder` are as listed. If so, that is remembered, to spare later checks."""
    mark = unpacked_mark(package)
    last_sound_at = mark.stat().st_mtime_ns if mark.exists() else None
    base = files.long_path(folder) + os.sep
    has_hashed = False
    for file in listed:
        path = base + file.path.replace("/", os.sep)
        try:
            status = os.stat(path)
        except OSError:
            return False
        if status.st_size != file.size:
            return False
        if last_sound_at and status.st_mtime_ns > last_sound_at:
            has_hashed = True
            if not has_sha256(Path(path), file.sha256):
                return False
    if has_hashed or not last_sound_at:
        mark.touch()
    return True
