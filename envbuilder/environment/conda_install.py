"""Install a lock's conda packages with rattler, from files that are in the cache."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from envbuilder.environment import audit
from envbuilder.environment.downloads import artifact_of, unpacked_mark
from envbuilder.environment.layout import CONDA_META
from envbuilder.locking.lockfile import Lock
from envbuilder.locking.packages import LockedPackage, managed_by
from envbuilder.registry.conda import ask_rattler
from envbuilder.registry.settings import Settings
from envbuilder.system import files
from envbuilder.system.progress import Progress


class RattlerPackage(TypedDict):
    """A package as registry/conda_worker.py takes it for installing."""

    name: str
    version: str
    build: str
    build_number: int
    subdir: str
    depends: tuple[str, ...]
    sha256: str
    md5: str
    channel: str
    filename: str
    file: str  # the address of its copy in the cache


class CondaInstaller:
    """The conda side of installing one lock at one prefix."""

    def __init__(self, lock: Lock, prefix: Path, settings: Settings, progress: Progress) -> None:
        self._lock = lock
        self._prefix = prefix
        self._settings = settings
        self._progress = progress

    def install(self, packages: Sequence[LockedPackage], new: Sequence[LockedPackage]) -> None:
        """Make the prefix hold exactly `packages`, of which it lacks those in `new`."""
        self._discard_damaged_copies(new)
        ask_rattler(
            "install",
            self._settings,
            packages=[self._for_rattler(package) for package in packages],
            prefix=str(self._prefix),
            platform=self._lock.platform,
        )
        for package in new:
            if not unpacked_mark(package).exists():
                unpacked_mark(package).touch()

    def finish_records(self) -> None:
        """Leave conda-meta as conda would have, once all the packages are in."""
        for package in managed_by("conda", self._lock.packages):
            if "$" not in package.url:
                self._record_real_address(package)
        (self._prefix / CONDA_META / "history").touch()  # by which conda knows an environment

    def _discard_damaged_copies(self, packages: Sequence[LockedPackage]) -> None:
        for package in audit.damaged_conda(packages):
            self._progress.note(f"the cached copy of {package.name} is damaged; unpacking it again")
            for folder in audit.conda_cache_folders(package):
                files.remove_tree(folder)
            unpacked_mark(package).unlink(missing_ok=True)

    def _for_rattler(self, package: LockedPackage) -> RattlerPackage:
        channel, subdir, *_ = package.url.rsplit("/", 2)
        if "$" in channel:
            channel = self._lock.facts.channel_names.get(channel, "unknown")
        _, _, build_number = package.build.rpartition("_")  # a lock has it only as the end of the build string
        return RattlerPackage(
            name=package.name,
            version=package.version,
            build=package.build,
            build_number=int(build_number) if build_number.isdecimal() else 0,
            subdir=subdir,
            depends=package.depends,
            sha256=package.sha256,
            md5=package.md5,
            channel=channel,
            filename=package.filename,
            file=artifact_of(package).path.as_uri(),
        )

    def _record_real_address(self, package: LockedPackage) -> None:
        """Replace the cached file's address, which rattler recorded, so that `conda list --explicit` is of use."""
        path = self._prefix / CONDA_META / f"{package.name}-{package.version}-{package.build}.json"
        if path.exists():
            cached = json.dumps(artifact_of(package).path.as_uri()).encode()
            real = json.dumps(package.url).encode()
            path.write_bytes(path.read_bytes().replace(cached, real, 1))
