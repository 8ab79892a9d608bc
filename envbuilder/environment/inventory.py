"""What a build held when it was installed: its packages, and the size of each of their files."""

from __future__ import annotations

import contextlib
import functools
import os
import posixpath
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from envbuilder.environment import listings
from envbuilder.environment.generation import Generation
from envbuilder.environment.layout import OWN_FOLDER, lock_copy_of, read_state, site_packages_of, write_state
from envbuilder.model.specifiers import normalise
from envbuilder.system import files

_METADATA = (".dist-info", ".egg-info", ".egg-link", ".egg")
_MANUALS = ("share/man/", "share/doc/", "share/info/", "share/terminfo/", "share/zoneinfo/")
# C headers and manuals are two thirds of the files. They have an inventory that the quick check does not open.
MAIN, HEADERS = "inventory.json", "inventory-headers.json"

Sizes = dict[str, dict[str, int]]  # for each entry that describes a package, the size of each of its files


class Inventory(NamedTuple):
    """Paths count from the prefix. An entry is whatever lies directly in conda-meta or site-packages."""

    entries: list[str]
    sizes: Sizes
    taken_at: int  # in the filesystem's own nanoseconds


def take_inventory(prefix: Path) -> None:
    """Record the build as it is now. Headers are recorded only once, since the quick check does not vouch for them."""
    entries, folder = entries_of(prefix), prefix / OWN_FOLDER
    main, headers = _measure(prefix, entries)
    write_state(folder / MAIN, {"entries": entries, "sizes": main})
    if not (folder / HEADERS).exists():
        write_state(folder / HEADERS, {"entries": entries, "sizes": headers})


def read_inventory(prefix: Path, name: str) -> Inventory | None:
    path = prefix / OWN_FOLDER / name
    stored = read_state(path) or {}
    is_whole = "entries" in stored and "sizes" in stored
    return Inventory(stored["entries"], stored["sizes"], path.stat().st_mtime_ns) if is_whole else None


def inventory_in_hindsight(generation: Generation) -> Inventory:
    """The inventory of a build that release 1 made without one, from its lock and the time at which it was built."""
    prefix, built_at = generation.prefix, lock_copy_of(generation.prefix).stat().st_mtime_ns
    locked = {(normalise(package.name), package.version): package.manager for package in generation.lock.packages}
    present = entries_of(prefix)
    older = {entry for entry in present if (prefix / entry).lstat().st_mtime_ns <= built_at}
    packages = [entry for entry in filter(describes_package, present) if entry in older or package_of(entry) in locked]
    sizes, _ = _measure(prefix, packages)
    paths = {path for files_of_package in sizes.values() for path in files_of_package}

    # A package's folder gets a later time from its own bytecode, so being listed counts as well.
    newer = (entry for entry in present if entry not in older)
    listed = {entry for entry in newer if entry in paths or any(path.startswith(f"{entry}/") for path in paths)}

    # A locked wheel was whole when it was built, so what it lacks now was deleted.
    for entry in packages:
        if entry.endswith(".dist-info") and locked.get(package_of(entry)) == "pip":
            missing = (path for path in _checked_paths(prefix, entry) if path not in paths)
            sizes[entry] |= {path: 0 for path in missing if not _is_never_run(path)}
    names = {package_of(entry)[0] for entry in packages}
    removed = [f"{name.replace('-', '_')}-{version}.dist-info" for name, version in locked if name not in names]
    return Inventory(sorted({*older, *packages, *listed, *removed}), sizes, built_at)


def entries_of(prefix: Path) -> list[str]:
    found = [f"conda-meta/{path.name}" for path in prefix.glob("conda-meta/*.json")]
    for site in site_packages_of(prefix):
        folder = site.relative_to(prefix).as_posix()
        found += [f"{folder}/{name}" for name in os.listdir(site) if name != "__pycache__" and name[0] != "."]
    return sorted(found)


def describes_package(entry: str) -> bool:
    return entry.startswith("conda-meta/") or entry.endswith(_METADATA)


def package_of(entry: str) -> tuple[str, str]:
    """The name and version in the name of a metadata file."""
    stem = posixpath.splitext(posixpath.basename(entry))[0]
    name, *rest = stem.rsplit("-", 2) if entry.startswith("conda-meta/") else stem.split("-")
    return normalise(name), rest[0] if rest else ""


def listed_hashes(prefix: Path, entry: str) -> dict[str, str]:
    """The hash of each file of the package that `entry` describes."""
    if entry.startswith("conda-meta/"):
        return {file.path: file.sha256 for file in listings.conda_files(prefix / entry)}
    site = posixpath.dirname(entry)
    hashes = {f"{site}/{file.path}": file.sha256 for file in listings.wheel_files(prefix / entry)}
    return {posixpath.normpath(path) if "/../" in path else path: digest for path, digest in hashes.items()}


def _checked_paths(prefix: Path, entry: str) -> list[str]:
    """A package's files, but for bytecode and metadata, which Python and the installers rewrite by themselves."""
    return [path for path in listed_hashes(prefix, entry) if not path.endswith(".pyc") and ".dist-info/" not in path]


def _is_never_run(path: str) -> bool:
    """Whether this is a C header or a manual, which no running program reads."""
    is_header = (path.startswith("include/") or "/include/" in path) and not path.endswith((".py", ".so"))
    return is_header or path.startswith(_MANUALS)


def _measure(prefix: Path, entries: list[str]) -> tuple[Sizes, Sizes]:
    """The sizes of the files that a program may read, and of the headers and manuals.

    Only files that are there count. Some that conda lists are not, where a wheel has replaced its package.
    """
    main: Sizes = {}
    headers: Sizes = {}
    with status_reader(prefix) as status_of:
        for entry in filter(describes_package, entries):
            main[entry], headers[entry] = {}, {}
            for path in _checked_paths(prefix, entry):
                sizes = headers if _is_never_run(path) else main
                try:
                    sizes[entry][path] = status_of(path).st_size
                except OSError:
                    continue
    return main, headers


@contextlib.contextmanager
def status_reader(prefix: Path) -> Iterator[Callable[[str], os.stat_result]]:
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
