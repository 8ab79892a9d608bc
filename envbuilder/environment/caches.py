"""Which entries of the cache folder are ours to delete.

The home may be a folder in which the user has a cache/ of their own, so each entry is known by the shape of its name.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from envbuilder.environment.layout import site_packages_of
from envbuilder.system import files

_ENTRIES = {
    "files": r"[\da-f]{32}",
    "scans": r"[\da-f]{32,64}\.(json|lock)",
    "repodata": r"[\da-f]{8,16}\.(json|info\.json|lock|fetched|shards-cache-v\d+)|shards-v\d+|\.tmp\w{6}",
    "uv": r"(archive|builds|flat-index|git|interpreter|sdists|simple|wheels)-v\d+|\.tmp\w{6}",
}


def cached_paths(kept_builds: Iterable[Path]) -> list[Path]:
    """All that envbuilder, rattler and uv put in the cache, but for what one of `kept_builds` cannot do without."""
    needs_uv_cache = any(map(_has_links_into_cache, kept_builds))
    found = _unpacked_conda_packages()
    for folder, pattern in _ENTRIES.items():
        if folder != "uv" or not needs_uv_cache:
            found += [path for path in (files.cache() / folder).glob("*") if re.fullmatch(pattern, path.name)]
    return found


def _unpacked_conda_packages() -> list[Path]:
    """rattler keeps a NAME-VERSION-BUILD.lock beside each, and unpacks into a hidden folder of that name first."""
    found = []
    for lock in (files.cache() / "conda").glob("*-*-*.lock"):
        found += [lock.with_suffix(""), *lock.parent.glob(f".{lock.stem}*"), lock]
    return found


def _has_links_into_cache(build: Path) -> bool:
    """Release 1 passed UV_LINK_MODE=symlink on to uv, whose cache then holds the only copy of each file."""
    return any(path.is_symlink() for site in site_packages_of(build) for path in site.glob("*.dist-info/METADATA"))
