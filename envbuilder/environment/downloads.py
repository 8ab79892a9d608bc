"""Get a lock's files into the cache: check that they fit, then download them several at a time."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Sequence
from pathlib import Path

from envbuilder.locking.addresses import download_addresses
from envbuilder.locking.lockfile import Lock
from envbuilder.locking.packages import LockedPackage
from envbuilder.model.errors import DiskFullError, EnvbuilderError, NotCachedError
from envbuilder.registry.download import Artifact, fetch
from envbuilder.registry.places import is_local
from envbuilder.registry.settings import Access, Settings
from envbuilder.system import files
from envbuilder.system.processes import Background
from envbuilder.system.progress import Progress, human_size

_AT_ONCE = 6
# Unpacked size over download size: 1.7 for the wheels of 2.22, and 2.3 for the classic stack of 2.10.
_UNPACKED = 2.3
_SMALL_PACKAGE = 500_000  # locks record only the sizes of large ones


def artifact_of(package: LockedPackage) -> Artifact:
    return Artifact(package.filename, package.sha256 or package.md5, package.size)


def unpacked_mark(package: LockedPackage) -> Path:
    """Its time is when the package's unpacked copy in the cache was last known to be sound."""
    return artifact_of(package).path.with_name("unpacked")


def _existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.exists())


def check_space(
    packages: Sequence[LockedPackage], missing: Sequence[LockedPackage], prefix: Path | None, progress: Progress
) -> None:
    def size(chosen: Sequence[LockedPackage]) -> int:
        return sum(package.size or _SMALL_PACKAGE for package in chosen)

    cache = _existing(files.cache())
    needs = {cache: float(size(missing))}
    if prefix:
        needs[cache] += _UNPACKED * size([package for package in packages if not unpacked_mark(package).exists()])
        if _existing(prefix).stat().st_dev != cache.stat().st_dev:
            needs[_existing(prefix)] = _UNPACKED * size(packages)
            progress.note("the cache is on another filesystem, so files are copied instead of linked")
    for folder, needed in needs.items():
        if (free := shutil.disk_usage(folder).free) < needed:
            raise DiskFullError(f"about {human_size(needed)} are needed in {folder}, which has {human_size(free)} free")


class _Cancelled(Exception):
    """Another download failed first."""


class Downloads(Progress):
    """Downloads start at once. The first failure stops the others, and is what every `wait` raises."""

    def __init__(self, missing: Sequence[LockedPackage], lock: Lock, settings: Settings, progress: Progress) -> None:
        self._progress, self._slots = progress, threading.Semaphore(_AT_ONCE)
        self._failure: BaseException | None = None
        self._downloads: dict[LockedPackage, Background[None]] = {}
        if not missing:
            return

        try:
            urls = download_addresses(missing, lock, settings)
        except EnvbuilderError:
            if not settings.offline:
                raise
            urls = {}
        absent = [p.filename for p in missing if settings.offline and not is_local(urls.get(p, "https://"))]
        if absent:
            more = f" and {len(absent) - 3} more" if len(absent) > 3 else ""
            hint = "install once with the network, or use `envbuilder install --bundle FILE`"
            raise NotCachedError(f"offline, and not in the cache: {', '.join(absent[:3])}{more}", hint=hint)
        progress.expect(sum(package.size for package in missing))
        # conda's first: Python is needed before any wheel, and its large packages are the slowest to unpack.
        for package in sorted(missing, key=lambda package: (package.manager, -package.size)):
            access = settings.conda if package.manager == "conda" else settings.pypi
            self._downloads[package] = Background(self._fetch, package, urls[package], access)

    def _fetch(self, package: LockedPackage, url: str, access: Access) -> None:
        with self._slots:
            try:
                self.advance(0)
                fetch(artifact_of(package), url, access, self)
            except BaseException as error:
                self.cancel(error)

    def cancel(self, reason: BaseException) -> None:
        self._failure = self._failure or reason

    def expect(self, size: int) -> None:
        self._progress.expect(size)

    def note(self, text: str) -> None:
        self._progress.note(text)

    def advance(self, size: int) -> None:
        if self._failure:
            raise _Cancelled
        self._progress.advance(size)

    def wait(self, packages: Sequence[LockedPackage]) -> None:
        for package in packages:
            if package in self._downloads:
                self._downloads[package].wait()
        if self._failure:
            raise self._failure
