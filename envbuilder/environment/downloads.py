"""Get a lock's files into the cache: check that they fit, then download them several at a time."""

import shutil
import threading
from collections.abc import Sequence
from pathlib import Path

from envbuilder.locking.addresses import download_addresses
from envbuilder.locking.lockfile import Lock
from envbuilder.locking.packages import LockedPackage, managed_by
from envbuilder.model.errors import DiskFullError, EnvbuilderError, NotCachedError
from envbuilder.registry.download import Artifact, fetch
from envbuilder.registry.named_indexes import blaming_indexes
from envbuilder.registry.places import is_local
from envbuilder.registry.settings import Access, Settings
from envbuilder.system import files
from envbuilder.system.processes import Background
from envbuilder.system.progress import Progress, human_size

_AT_ONCE = 6
# Unpacked size over download size: 1.7 for the wheels of 2.22, and 2.3 for the classic stack of 2.10.
_UNPACKED_RATIO = 2.3
_SMALL_PACKAGE_SIZE = 500_000  # a guess, since locks record only the sizes of large ones
_ABSENT_SHOWN = 3


def artifact_of(package: LockedPackage) -> Artifact:
    """Return the package's file in the cache, which need not be there yet."""
    return Artifact(package.filename, package.sha256 or package.md5, package.size)


def unpacked_mark(package: LockedPackage) -> Path:
    """Return the file whose time is when the package's unpacked copy in the cache was last known to be sound."""
    return artifact_of(package).path.with_name("unpacked")


def check_space(
    packages: Sequence[LockedPackage], missing: Sequence[LockedPackage], prefix: Path | None, progress: Progress
) -> None:
    """Raise unless there is room to download `missing` and, given a `prefix`, to install `packages` there."""
    cache = _nearest_existing(files.cache())
    needs = {cache: float(_download_size(missing))}
    if prefix:
        still_packed = [package for package in packages if not unpacked_mark(package).exists()]
        needs[cache] += _UNPACKED_RATIO * _download_size(still_packed)
        destination = _nearest_existing(prefix)
        if destination.stat().st_dev != cache.stat().st_dev:
            needs[destination] = _UNPACKED_RATIO * _download_size(packages)
            progress.note("the cache is on another filesystem, so files are copied instead of linked")
    for folder, needed in needs.items():
        free = shutil.disk_usage(folder).free
        if free < needed:
            raise DiskFullError(f"about {human_size(needed)} are needed in {folder}, which has {human_size(free)} free")


def _nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.exists())


def _download_size(packages: Sequence[LockedPackage]) -> int:
    return sum(package.size or _SMALL_PACKAGE_SIZE for package in packages)


class Downloads:
    """Downloads that start at once. The first failure stops the others, and is what every `wait` raises."""

    def __init__(self, missing: Sequence[LockedPackage], lock: Lock, settings: Settings, progress: Progress) -> None:
        self._progress = progress
        self._ties = lock.facts.indexes.ties
        self._slots = threading.Semaphore(_AT_ONCE)
        self._failure: BaseException | None = None
        self._cancelled = threading.Event()
        self._downloads: dict[LockedPackage, Background[None]] = {}
        if not missing:
            return

        if settings.offline:
            urls = _local_addresses(missing, lock, settings)
        else:
            urls = download_addresses(missing, lock, settings)
        progress.expect(sum(package.size for package in missing))
        # conda's first: Python is needed before any wheel, and its large packages are the slowest to unpack.
        largest_first = sorted(missing, key=lambda package: package.size, reverse=True)
        for package in managed_by("conda", largest_first):
            self._downloads[package] = Background(self._fetch, package, urls[package], settings.conda)
        for package in managed_by("pip", largest_first):
            self._downloads[package] = Background(self._fetch, package, urls[package], settings.pypi)

    def wait(self, packages: Sequence[LockedPackage]) -> None:
        """Return once these packages are in the cache, or raise."""
        for package in packages:
            if package in self._downloads:
                self._downloads[package].wait()
        if self._failure:
            raise self._failure

    def cancel(self, reason: BaseException) -> None:
        """Stop all downloads. Only the first reason is kept."""
        if not self._failure:
            self._failure = reason
        self._cancelled.set()

    def _fetch(self, package: LockedPackage, url: str, access: Access) -> None:
        with self._slots:
            if self._cancelled.is_set():
                return
            try:
                with blaming_indexes(self._ties):
                    fetch(artifact_of(package), url, access, _CancellableProgress(self._progress, self._cancelled))
            except BaseException as error:
                self.cancel(error)


class _Cancelled(Exception):
    """Something else failed first."""


class _CancellableProgress(Progress):
    """A report that also ends a download once `cancelled` is set. `fetch` calls nothing else between two chunks."""

    def __init__(self, progress: Progress, cancelled: threading.Event) -> None:
        self._progress = progress
        self._cancelled = cancelled

    def note(self, text: str) -> None:
        self._progress.note(text)

    def expect(self, size: int) -> None:
        self._progress.expect(size)

    def advance(self, size: int) -> None:
        if self._cancelled.is_set():
            raise _Cancelled
        self._progress.advance(size)


def _local_addresses(missing: Sequence[LockedPackage], lock: Lock, settings: Settings) -> dict[LockedPackage, str]:
    """Return where on this machine each package lies, or raise if any would need the network."""
    try:
        urls = download_addresses(missing, lock, settings)
    except EnvbuilderError:
        urls = {}
    absent = [package.filename for package in missing if package not in urls or not is_local(urls[package])]
    if absent:
        listed = ", ".join(absent[:_ABSENT_SHOWN])
        if len(absent) > _ABSENT_SHOWN:
            listed += f" and {len(absent) - _ABSENT_SHOWN} more"
        hint = "install once with the network, or use `envbuilder install --bundle FILE`"
        raise NotCachedError(f"offline, and not in the cache: {listed}", hint=hint)
    return urls
