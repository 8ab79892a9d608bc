"""Find what was added to a build, removed from it or changed in it since it was installed.

An inventory is taken when the build is made. Checking it costs one stat for each file: only a file that was written
since is read. Files are hard links, so this also finds an edit that was made through another environment.
"""

from __future__ import annotations

import contextlib
import functools
import os
import posixpath
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from envbuilder import files
from envbuilder.environment import listings
from envbuilder.environment.generation import Generation
from envbuilder.environment.layout import OWN_FOLDER, lock_copy_of, read_state, site_packages_of, write_state
from envbuilder.findings import Finding, finding
from envbuilder.specifiers import normalise

_METADATA = (".dist-info", ".egg-info", ".egg-link", ".egg")
# Python rewrites bytecode by itself, and installers their own metadata.
_NEVER_CHECKED = re.compile(r"\.pyc$|\.dist-info/")
# C headers and manuals are two thirds of the files, and a program that runs reads none of them.
_NOT_RUN = re.compile(r"(^|/)include/|^share/(man|doc|info|terminfo|zoneinfo)/")


class Inventory(NamedTuple):
    """A build as it was installed. Paths count from the prefix."""

    entries: list[str]  # all that lay directly in conda-meta and site-packages
    sizes: dict[str, dict[str, int]]  # for each entry that describes a package, the size of each of its files
    taken_at: int  # in the filesystem's own nanoseconds


class Drift(NamedTuple):
    changes: list[str]  # in words, one for each package
    is_slow: bool  # checking had to read many files, which `take_inventory` would spare the next check


def _inventory_path(prefix: Path) -> Path:
    return prefix / OWN_FOLDER / "inventory.json"


def take_inventory(prefix: Path) -> None:
    """Record the build as it is now."""
    entries = _entries(prefix)
    write_state(_inventory_path(prefix), {"entries": entries, "sizes": _sizes(prefix, entries, every_file=False)})


def find_drift(generation: Generation, every_file: bool = False) -> Drift:
    """Compare a build with its inventory. `every_file` adds C headers and manuals, and takes five times as long."""
    prefix, stored = generation.prefix, read_state(_inventory_path(generation.prefix))
    if stored:
        inventory = Inventory(stored["entries"], stored["sizes"], _inventory_path(prefix).stat().st_mtime_ns)
    else:
        inventory = _inventory_in_hindsight(generation)
    if every_file:
        all_sizes = _sizes(prefix, inventory.entries, every_file=True)
        sizes = {entry: all_sizes.get(entry, {}) | known for entry, known in inventory.sizes.items()}
        inventory = inventory._replace(sizes=sizes)
    present = _entries(prefix)
    changes, is_slow = _package_changes(inventory.entries, present), not stored
    for entry in filter(present.__contains__, inventory.sizes):
        wrong, written = _suspects(prefix, inventory.sizes[entry], inventory.taken_at)
        is_slow = is_slow or bool(written)
        if paths := wrong + _differing(prefix, entry, written):
            more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
            example = paths[0].rpartition("site-packages/")[2]
            changes.append(f"{_package_of(entry)[0]} was changed ({example}{more})")
    return Drift(changes, is_slow)


def drift_finding(name: str, changes: list[str], fix: str) -> Finding:
    """A warning of one line that names the first few changes; the rest are its evidence."""
    shown, rest = changes[:4], changes[4:]
    message = f"{name} differs from its lock: {'; '.join(shown)}" + (f"; and {len(rest)} more" if rest else "")
    return finding("lock-drift", "warning", message, fix, *rest)


def _entries(prefix: Path) -> list[str]:
    found = [f"conda-meta/{path.name}" for path in prefix.glob("conda-meta/*.json")]
    for site in site_packages_of(prefix):
        folder = site.relative_to(prefix).as_posix()
        found += [f"{folder}/{name}" for name in os.listdir(site) if name != "__pycache__" and name[0] != "."]
    return sorted(found)


def _describes_package(entry: str) -> bool:
    return entry.startswith("conda-meta/") or entry.endswith(_METADATA)


def _package_of(entry: str) -> tuple[str, str]:
    """The name and version in the name of a metadata file."""
    stem = posixpath.splitext(posixpath.basename(entry))[0]
    name, *rest = stem.rsplit("-", 2) if entry.startswith("conda-meta/") else stem.split("-")
    return normalise(name), rest[0] if rest else ""


def _listed_hashes(prefix: Path, entry: str) -> dict[str, str]:
    """The hash of each file of the package that `entry` describes."""
    if entry.startswith("conda-meta/"):
        return {file.path: file.sha256 for file in listings.conda_files(prefix / entry)}
    site = posixpath.dirname(entry)
    return {posixpath.normpath(f"{site}/{file.path}"): file.sha256 for file in listings.wheel_files(prefix / entry)}


def _listed_paths(prefix: Path, entry: str, every_file: bool) -> Iterator[str]:
    for path in _listed_hashes(prefix, entry):
        if (every_file or not _NOT_RUN.search(path)) and not _NEVER_CHECKED.search(path):
            yield path


def _sizes(prefix: Path, entries: list[str], every_file: bool) -> dict[str, dict[str, int]]:
    """The sizes of the files that are there. Some that conda lists are not, where a wheel replaced its package."""
    found: dict[str, dict[str, int]] = {}
    with _status_reader(prefix) as status_of:
        for entry in filter(_describes_package, entries):
            found[entry] = {}
            for path in _listed_paths(prefix, entry, every_file):
                with contextlib.suppress(OSError):
                    found[entry][path] = status_of(path).st_size
    return found


def _inventory_in_hindsight(generation: Generation) -> Inventory:
    """The inventory of a build that release 1 made without one, from its lock and the time at which it was built."""
    prefix, built_at = generation.prefix, lock_copy_of(generation.prefix).stat().st_mtime_ns
    locked = {(normalise(package.name), package.version): package.manager for package in generation.lock.packages}
    entries = [
        entry
        for entry in _entries(prefix)
        if not _describes_package(entry) or _package_of(entry) in locked or _written_at(prefix / entry) <= built_at
    ]
    sizes = _sizes(prefix, entries, every_file=False)
    names = {_package_of(entry)[0] for entry in sizes}
    for entry, known in sizes.items():
        if locked.get(_package_of(entry)) == "pip" and entry.endswith(".dist-info"):  # it was whole when it was built
            known |= {path: 0 for path in _listed_paths(prefix, entry, every_file=False) if path not in known}
    gone = [f"{name.replace('-', '_')}-{version}.dist-info" for name, version in locked if name not in names]
    return Inventory(entries + gone, sizes, built_at)


def _written_at(entry: Path) -> int:
    return entry.lstat().st_mtime_ns


def _package_changes(before: list[str], now: list[str]) -> list[str]:
    added, removed = sorted(set(now) - set(before)), sorted(set(before) - set(now))
    new, old = (dict(map(_package_of, filter(_describes_package, entries))) for entries in (added, removed))
    changes = [f"{name} {old[name]} was replaced by {new[name]}" for name in old if name in new]
    changes += [f"{name} {old[name]} was removed" for name in old if name not in new]
    changes += [" ".join(filter(None, [name, new[name], "was added"])) for name in new if name not in old]
    # A new package explains new files. Without one, they were put there by hand.
    return changes + [f"{posixpath.basename(entry)} was added to site-packages" for entry in added if not new]


def _suspects(prefix: Path, sizes: dict[str, int], since: int) -> tuple[list[str], list[str]]:
    """The files that are gone or have another size, and those that only a newer time speaks against."""
    wrong, written = [], []
    with _status_reader(prefix) as status_of:
        for path, size in sizes.items():
            try:
                status = status_of(path)
            except OSError:
                wrong.append(path)
                continue
            if status.st_size != size:
                wrong.append(path)
            elif status.st_mtime_ns > since:
                written.append(path)
    return wrong, written


@contextlib.contextmanager
def _status_reader(prefix: Path) -> Iterator[Callable[[str], os.stat_result]]:
    """lstat for paths that count from the prefix. Starting at its open folder saves a quarter of the time."""
    if sys.platform == "win32":
        base = files.long_path(prefix) + os.sep
        yield lambda path: os.lstat(base + path.replace("/", os.sep))
        return
    folder = os.open(prefix, os.O_RDONLY)
    try:
        yield functools.partial(os.lstat, dir_fd=folder)
    finally:
        os.close(folder)


def _differing(prefix: Path, entry: str, paths: list[str]) -> list[str]:
    hashes = _listed_hashes(prefix, entry) if paths else {}
    regular = (path for path in paths if not (prefix / path).is_symlink())
    return [path for path in regular if not listings.has_sha256(prefix / path, hashes.get(path, ""))]
