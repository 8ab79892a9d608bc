"""One archive of a lock set and its packages, for a machine with no network."""

from __future__ import annotations

import json
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType

from envbuilder.environment.downloads import artifact_of
from envbuilder.locking.folder import Texts
from envbuilder.locking.packages import LockedPackage
from envbuilder.model.errors import DamagedArchiveError, InputError, NewerFormatError
from envbuilder.project.manifest import check_name
from envbuilder.system import files
from envbuilder.system.progress import Progress
from envbuilder.system.textio import parse_json, read_limited

BUNDLE_FORMAT = 1
_INDEX = "envbuilder-bundle.json"
_LARGEST_PACKAGE = 8 << 30
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)


def _member(package: LockedPackage) -> str:
    return f"packages/{artifact_of(package).digest[:16]}/{package.filename}"


def write_bundle(path: Path, name: str, texts: Texts, packages: Sequence[LockedPackage]) -> None:
    """A zip without compression, since the packages have their own."""
    staged = path.with_name(f".{path.name}.partial")
    try:
        with zipfile.ZipFile(staged, "w") as archive:
            archive.writestr(_INDEX, json.dumps({"version": BUNDLE_FORMAT, "name": name, "locks": texts}))
            for member, package in {_member(package): package for package in packages}.items():
                archive.write(artifact_of(package).path, member)
        os.replace(staged, path)
    finally:
        staged.unlink(missing_ok=True)


def is_bundle(path: Path) -> bool:
    try:
        with Bundle(path):
            return True
    except InputError:
        return False


class Bundle:
    """No name in the archive is ever used as a path: members are asked for by the lock's hashes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._archive = zipfile.ZipFile(path)
            with self._archive.open(_INDEX) as stream:
                index = parse_json(read_limited(stream, str(path)).decode(), str(path))
            if index["version"] != BUNDLE_FORMAT:
                raise NewerFormatError("bundle", index["version"], BUNDLE_FORMAT, where=str(path))
            self.name = check_name(str(index["name"]), str(path))
            self.texts: Texts = {name: str(text) for name, text in index["locks"].items()}
        except (*_UNREADABLE, OSError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"not a whole envbuilder bundle ({error})", where=str(path), hint="copy it again"
            ) from None
        for name in self.texts:
            if not re.fullmatch(r"(\w[\w.-]*/)?(conda-lock|environment)\.yml", name, re.ASCII):
                raise InputError(f"{name!r} cannot be a lock's name", where=str(path))

    def __enter__(self) -> Bundle:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._archive.close()

    def unpack(self, packages: Sequence[LockedPackage], progress: Progress) -> None:
        """Into the cache, each file checked against the lock's hash."""
        progress.expect(sum(package.size for package in packages))
        for package in packages:
            artifact = artifact_of(package)
            with files.exclusive(artifact.path.with_name("lock"), package.filename, progress):
                staged = artifact.path.with_name("partial")
                try:
                    if self._archive.getinfo(_member(package)).file_size > (package.size or _LARGEST_PACKAGE):
                        raise ValueError("it is larger than the lock says")
                    with self._archive.open(_member(package)) as source, staged.open("wb") as target:
                        shutil.copyfileobj(source, target, 1 << 20)
                    if not artifact.matches(staged):
                        raise ValueError("its hash is not the locked one")
                    artifact.admit(staged)
                except (*_UNREADABLE, KeyError) as error:
                    problem = f"{package.filename} is missing or damaged in the bundle: {error}"
                    raise DamagedArchiveError(
                        problem, where=str(self.path), hint="make or copy the bundle again"
                    ) from None
                finally:
                    staged.unlink(missing_ok=True)
            progress.advance(package.size)
