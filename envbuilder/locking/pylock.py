"""Read the pylock.toml (PEP 751) in which uv gives its answer, and write one that holds its preferences."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict
from urllib.parse import quote, unquote

from envbuilder.locking.packages import LocalPackage, LockedPackage, last_segment
from envbuilder.model.redact import direct_url, public_url
from envbuilder.model.versions import Numbers, glibc_floor, numbers
from envbuilder.registry.download import fetch_to_hash
from envbuilder.registry.logins import with_logins
from envbuilder.registry.settings import Settings
from envbuilder.registry.tied_pages import UNKNOWN_HASH
from envbuilder.system.textio import parse_toml

_NEWER_THAN_ANY_GLIBC = (9,)


class PipSolution(NamedTuple):
    """What uv has chosen."""

    packages: list[LockedPackage]
    local: list[LocalPackage]
    direct: list[str]  # names of those that come from an address of their own, not from an index
    # What each package needs, by name. Local packages and those that conda provides are among them.
    needs: Mapping[str, Sequence[str]] = {}

    def parents_of(self, package: str) -> list[str]:
        """Return the packages that need this one."""
        return sorted(name for name, needs in self.needs.items() if package in needs)


class PylockSource(TypedDict, total=False):
    """A file or a folder in a pylock.toml (PEP 751). It has a `url` or a `path`."""

    url: str
    path: str
    size: int
    hashes: dict[str, str]
    subdirectory: str
    editable: bool


PylockRepository = TypedDict("PylockRepository", {"url": str, "commit-id": str, "subdirectory": str}, total=False)


class PylockEntry(TypedDict, total=False):
    """A package in a pylock.toml. It comes from a directory, an archive, a repository, or an index's files."""

    name: str
    version: str
    directory: PylockSource
    archive: PylockSource
    vcs: PylockRepository
    wheels: list[PylockSource]
    sdist: PylockSource


class Pylock(NamedTuple):
    """The entries of a pylock.toml, and the folder from which their paths count."""

    entries: list[PylockEntry]
    folder: Path

    @classmethod
    def read(cls, path: Path) -> Pylock:
        return cls(parse_toml(path.read_text(encoding="utf-8"), "uv's answer").get("packages", []), path.parent)

    def versions(self) -> dict[str, str]:
        return {entry["name"]: entry.get("version", "0") for entry in self.entries}

    def addresses(self) -> dict[str, str]:
        """Return the address of each file that an index has, by the file's name."""
        urls = [_address(file, self.folder) for entry in self.entries for file in _files_in_index(entry)]
        return {unquote(last_segment(public_url(url))): url for url in urls}


def preferring(versions: Mapping[str, str]) -> str:
    """Return what uv takes for its own earlier output, whose versions it keeps where it can."""
    lines = ['lock-version = "1.0"', 'created-by = "uv"']
    for name, version in versions.items():
        lines += ["[[packages]]", f"name = {json.dumps(name)}", f"version = {json.dumps(version)}"]
    return "\n".join(lines)


def solution_in(pylock: Pylock, root: Path, settings: Settings) -> PipSolution:
    """Return the packages, each with one file and its hash. Local paths are made to count from `root`."""
    entries, pylock_folder = pylock
    solution = PipSolution(packages=[], local=[], direct=[])
    for entry in entries:
        own_source = entry.get("directory") or entry.get("archive") or PylockSource()
        if "path" in own_source:
            path = Path(os.path.relpath(pylock_folder / own_source["path"], root)).as_posix()
            solution.local.append(LocalPackage(entry["name"], path, bool(own_source.get("editable"))))
        elif repository := entry.get("vcs"):
            solution.packages.append(_git_package(entry, repository))
            solution.direct.append(entry["name"])
        elif own_source:
            package = _file_package(entry, own_source, pylock_folder, settings)
            without_fragment, _, _ = package.url.partition("#")
            url = direct_url(without_fragment) + _fragment(own_source.get("subdirectory"))
            solution.packages.append(package._replace(url=url))
            solution.direct.append(entry["name"])
        else:
            file = min(entry["wheels"], key=_wheel_rank) if entry.get("wheels") else entry["sdist"]
            solution.packages.append(_file_package(entry, file, pylock_folder, settings))
    return solution


def _git_package(entry: PylockEntry, repository: PylockRepository) -> LockedPackage:
    commit = repository["commit-id"]
    url = f"git+{public_url(repository['url'])}@{commit}{_fragment(repository.get('subdirectory'))}"
    return LockedPackage("pip", entry["name"], entry.get("version", "0"), url, sha256=commit)


def _file_package(entry: PylockEntry, file: PylockSource, pylock_folder: Path, settings: Settings) -> LockedPackage:
    url = _address(file, pylock_folder)
    sha256 = file.get("hashes", {}).get("sha256", "")
    package = LockedPackage("pip", entry["name"], entry.get("version", "0"), url, sha256, size=file.get("size", 0))
    if sha256 not in ("", UNKNOWN_HASH):
        return package
    [with_login] = with_logins([url], settings)
    return package._replace(sha256=fetch_to_hash(package.filename, with_login, settings))


def _files_in_index(entry: PylockEntry) -> list[PylockSource]:
    wheels = entry.get("wheels", [])
    return [*wheels, entry["sdist"]] if entry.get("sdist") else wheels


def _address(file: PylockSource, pylock_folder: Path) -> str:
    if "url" in file:
        return file["url"]
    return Path(os.path.normpath(pylock_folder / file["path"])).as_uri()


def _fragment(subdirectory: str | None) -> str:
    return f"#subdirectory={quote(subdirectory)}" if subdirectory else ""


def _wheel_rank(wheel: PylockSource) -> tuple[bool, Numbers, str]:
    """Return a key that puts compiled wheels before pure ones, and first the one that the oldest systems can load."""
    filename = last_segment(wheel.get("url") or wheel["path"])
    is_pure = filename.endswith("-any.whl")
    floor = glibc_floor(filename)
    return is_pure, numbers(floor) if floor else _NEWER_THAN_ANY_GLIBC, filename
