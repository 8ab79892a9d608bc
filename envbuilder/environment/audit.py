"""Catch files that were damaged in the unpacked caches. They are hard links, so an edit in one environment reaches all.

Every file's size is checked. Only a file written since its package was last found sound is hashed.
"""

from __future__ import annotations

import base64
import csv
import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from envbuilder import files
from envbuilder.environment.store import site_packages_of
from envbuilder.environment.supply import unpacked_mark
from envbuilder.locking.lockfile import Package
from envbuilder.registry.download import read_chunks
from envbuilder.specifiers import normalise

Listed = tuple[str, int, str]  # path, size, sha256 in hex or in a RECORD's base64


def _is_sound(package: Package, folder: Path, listed: Iterable[Listed]) -> bool:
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
            hasher, rehashed = hashlib.sha256(), True
            for chunk in read_chunks(Path(path)):
                hasher.update(chunk)
            if digest not in (hasher.hexdigest(), base64.urlsafe_b64encode(hasher.digest()).decode().rstrip("=")):
                return False
    if rehashed or not sound_at:
        mark.touch()
    return True


def conda_cache_folders(package: Package) -> list[Path]:
    stem = package.filename.removesuffix(".conda").removesuffix(".tar.bz2")
    return [path for path in (files.cache() / "conda").glob(f"{stem}*") if path.is_dir()]


def _conda_listing(info: Path) -> list[Listed] | None:
    if (info / "files").exists() and not (info / "paths.json").exists():
        return []  # the oldest packages list only names
    try:
        paths = json.loads((info / "paths.json").read_bytes())["paths"]
        return [
            (p["_path"], p["size_in_bytes"], p["sha256"])
            for p in paths
            if p["path_type"] == "hardlink" and "sha256" in p
        ]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def damaged_conda(packages: Sequence[Package]) -> list[Package]:
    """Looks at the cache, whose files have not had a prefix patched into them."""
    damaged = []
    for package in packages:
        for folder in conda_cache_folders(package):
            listed = _conda_listing(folder / "info")
            if listed is None or not _is_sound(package, folder, listed):
                damaged.append(package)
    return damaged


def damaged_wheels(packages: Sequence[Package], prefix: Path) -> list[Package]:
    """Looks at the prefix, since the layout of uv's cache is its own affair."""
    records = {
        normalise(record.parent.name.partition("-")[0]): record
        for site in site_packages_of(prefix)
        for record in site.glob("*.dist-info/RECORD")
    }
    listings = {}
    for package in packages:
        record = records.get(normalise(package.name))
        lines = record.read_text(encoding="utf-8", errors="replace").splitlines() if record else []
        listings[package] = record, [row for row in csv.reader(lines) if len(row) == 3]
    seen: set[str] = set()
    shared = set()  # two wheels may both ship a file, such as nvidia/__init__.py, and either may win
    for _, rows in listings.values():
        names = {row[0] for row in rows}
        shared |= seen & names
        seen |= names
    damaged = []
    for package, (record, rows) in listings.items():
        listed = (
            (name, int(size), digest[7:])
            for name, digest, size in rows
            if size.isdecimal() and digest.startswith("sha256=") and name not in shared and not name.startswith("..")
        )
        if not record or not _is_sound(package, record.parent.parent, listed):
            damaged.append(package)
    return damaged
