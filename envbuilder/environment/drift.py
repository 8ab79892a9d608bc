"""Find what was added to a build, removed from it or changed in it since it was installed.

Checking costs one stat for each file in the inventory: only a file that was written since is read. Files are hard
links, so this also finds an edit that was made through another environment.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from envbuilder.environment import inventory
from envbuilder.environment.generation import Generation
from envbuilder.environment.inventory import Inventory, describes_package, package_of
from envbuilder.environment.listings import has_sha256
from envbuilder.model.findings import Finding, finding


class Drift(NamedTuple):
    changes: list[str]  # in words, one for each package
    is_slow: bool  # checking had to read many files, which a new inventory would spare the next check


def find_drift(generation: Generation, every_file: bool = False) -> Drift:
    """Compare a build with its inventory. `every_file` adds C headers and manuals, and takes five times as long."""
    prefix = generation.prefix
    stored = inventory.read_inventory(prefix, inventory.MAIN)
    main = stored or inventory.inventory_in_hindsight(generation)
    headers = inventory.read_inventory(prefix, inventory.HEADERS) if every_file else None
    present, is_slow = inventory.entries_of(prefix), not stored
    changed_files: dict[str, list[str]] = {}
    for taken in filter(None, [main, headers]):
        for entry in (entry for entry in taken.sizes if entry in present):
            wrong, written = _suspects(prefix, taken.sizes[entry], taken.taken_at)
            is_slow = is_slow or bool(written)
            if paths := wrong + _with_other_content(prefix, written, taken):
                changed_files.setdefault(package_of(entry)[0], []).extend(paths)
    changes = _package_changes(main.entries, present)
    for name, paths in changed_files.items():
        example, others = paths[0].rpartition("site-packages/")[2], len(set(paths)) - 1
        changes.append(f"{name} was changed ({example}" + (f" and {others} more)" if others else ")"))
    return Drift(changes, is_slow)


def drift_finding(name: str, changes: list[str], fix: str) -> Finding:
    """A warning of one line that names the first few changes; the rest are its evidence."""
    shown, rest = changes[:4], changes[4:]
    message = f"{name} differs from its lock: {'; '.join(shown)}" + (f"; and {len(rest)} more" if rest else "")
    return finding("lock-drift", "warning", message, fix, *rest)


def _versions_in(entries: Iterable[str]) -> dict[str, str]:
    return dict(package_of(entry) for entry in entries if describes_package(entry))


def _package_changes(before: list[str], now: list[str]) -> list[str]:
    added_entries = sorted(set(now) - set(before))
    added, removed = _versions_in(added_entries), _versions_in(sorted(set(before) - set(now)))
    changes = [f"{name} {removed[name]} was replaced by {added[name]}" for name in removed if name in added]
    changes += [f"{name} {removed[name]} was removed" for name in removed if name not in added]
    changes += [f"{name} {added[name]}".strip() + " was added" for name in added if name not in removed]
    if not added:  # a new package would explain new files
        changes += [f"{posixpath.basename(entry)} was added to site-packages" for entry in added_entries]
    return changes


def _suspects(prefix: Path, sizes: dict[str, int], since: int) -> tuple[list[str], list[str]]:
    """The files that are gone or have another size, and those that only a newer time speaks against."""
    wrong, written = [], []
    with inventory.status_reader(prefix) as status_of:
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


def _with_other_content(prefix: Path, paths: list[str], taken: Inventory) -> list[str]:
    """Those of `paths` whose content no package lists. Several wheels may ship one file, and any may have won."""
    if not paths:
        return []
    owners = [entry for entry, sizes in taken.sizes.items() if not sizes.keys().isdisjoint(paths)]
    listings = [inventory.listed_hashes(prefix, entry) for entry in owners]
    differing = []
    for path in paths:
        hashes = {listing[path] for listing in listings if path in listing}
        if not (prefix / path).is_symlink() and not any(has_sha256(prefix / path, listed) for listed in hashes):
            differing.append(path)
    return differing
