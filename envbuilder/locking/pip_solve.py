"""Resolve the pip part with uv, for the target's Python and system rather than for this one's."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict
from urllib.parse import quote, unquote

from envbuilder.locking.lockfile import DEFAULT_GLIBC, Lock
from envbuilder.locking.packages import LocalPackage, LockedPackage, last_segment
from envbuilder.model.errors import LoginRefusedError, NetworkError, PackageError, PackageGoneError, UnresolvableError
from envbuilder.model.kinds import Platform
from envbuilder.model.redact import direct_url, public_url
from envbuilder.model.specifiers import with_last_patch
from envbuilder.model.versions import Numbers, glibc_floor, numbers, show
from envbuilder.registry import web
from envbuilder.registry.failures import LOGIN_HINT
from envbuilder.registry.logins import refusing_index, with_logins
from envbuilder.registry.places import local_path
from envbuilder.registry.settings import Settings
from envbuilder.registry.uv import has_local_extras, run_uv
from envbuilder.system import files
from envbuilder.system.textio import parse_toml

# Left alone, uv takes the newest release of these even where it has no wheel, and the install needs a compiler.
_COMPILED = "numpy,scipy,pandas,h5py,grpcio,protobuf,ml-dtypes,optree,markupsafe,cffi,cryptography,pillow"
MANYLINUX2014 = (2, 17)  # the glibc of the oldest wheels that are still widely built
_NEWER_THAN_ANY_GLIBC = (9,)
_CHUNK_SIZE = 1 << 20


class PipTarget(NamedTuple):
    """The Python and the system that wheels are chosen for."""

    platform: Platform
    python: Numbers
    glibc: Numbers

    def options(self) -> list[str]:
        """Return the options that make uv resolve for this target."""
        return [
            f"--python={sys.executable}",
            f"--python-version={show(with_last_patch(self.python))}",
            f"--python-platform={self._uv_platform()}",
        ]

    def _uv_platform(self) -> str:
        """Return uv's name for the system. It knows manylinux for glibc 2.17, 2.28, and 2.31 to 2.40."""
        if self.platform == "win-64":
            return "x86_64-pc-windows-msvc"
        if self.glibc <= (2, 17):
            return "x86_64-manylinux_2_17"
        if self.glibc <= (2, 28):
            return "x86_64-manylinux_2_28"
        _, minor, *_ = self.glibc
        return f"x86_64-manylinux_2_{min(max(minor, 31), 40)}"


class PipRequest(NamedTuple):
    """What uv is asked to solve."""

    requirements: list[str]
    target: PipTarget
    root: Path  # from which local paths count
    keep: Sequence[LockedPackage] = ()  # earlier pins, which stay where they can
    provided: tuple[tuple[str, str], ...] = ()  # what conda installs, which pip must accept and leave alone
    excluded: tuple[str, ...] = ()  # what uv is to ignore, with all that it needs


class PipSolution(NamedTuple):
    """What uv has chosen."""

    packages: list[LockedPackage]
    local: list[LocalPackage]
    direct: list[str]  # names of those that come from an address of their own, not from an index


def solve_pip(request: PipRequest, settings: Settings) -> PipSolution:
    """Return the pip packages that meet the request, each with one file and its hash."""
    solution = PipSolution(packages=[], local=[], direct=[])
    if not request.requirements:
        return solution
    entries, pylock_folder = _resolve(request, settings, f"--only-binary={_COMPILED}")
    for entry in entries:
        own_source = entry.get("directory") or entry.get("archive") or PylockSource()
        if "path" in own_source:
            path = Path(os.path.relpath(pylock_folder / own_source["path"], request.root)).as_posix()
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


def required_by(name: str, request: PipRequest, settings: Settings) -> list[str]:
    """Return the packages that pulled `name` in. pylock.toml has no edges, so this solves again."""
    import tempfile

    with tempfile.TemporaryDirectory() as scratch:
        text = _compile(request, settings, Path(scratch), "--annotation-style=line")
    line = re.search(rf"(?m)^{re.escape(name)}[= ].*# via (?P<parents>.*)", text)
    return line["parents"].split(", ") if line else []


def find_in_index(packages: Sequence[LockedPackage], lock: Lock, settings: Settings) -> dict[LockedPackage, str]:
    """Return the addresses at which the user's index has these very files."""
    floors = [numbers(glibc_floor(package.filename) or "") for package in packages]
    target = PipTarget(lock.platform, lock.stack.python or (3,), max([DEFAULT_GLIBC, *floors]))
    request = PipRequest([f"{package.name}=={package.version}" for package in packages], target, Path.cwd())
    hint = "check your index; or choose builds that it has with `envbuilder lock --upgrade`"
    try:
        entries, pylock_folder = _resolve(request, settings, "--no-deps")
    except UnresolvableError as error:
        raise PackageGoneError(f"a locked package cannot be found in the index:\n{error}", hint=hint) from None

    urls_by_filename = {}
    for entry in entries:
        for file in _files_in_index(entry):
            url = _address(file, pylock_folder)
            urls_by_filename[unquote(last_segment(public_url(url)))] = url
    for package in packages:
        if package.filename not in urls_by_filename:
            raise PackageGoneError(f"{package.filename} is gone from the index", hint=hint)
    return {package: urls_by_filename[package.filename] for package in packages}


# Running uv


def _resolve(request: PipRequest, settings: Settings, *options: str) -> tuple[list[PylockEntry], Path]:
    """Return the entries of the pylock.toml that uv writes, and the folder from which their paths count."""
    import tempfile

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        pylock = folder / "pylock.toml"
        if preferences := _preferences(request.keep):
            pylock.write_text(preferences, encoding="utf-8")
        _compile(request, settings, folder, f"--output-file={pylock}", *options)
        document = parse_toml(pylock.read_text(encoding="utf-8"), "uv's answer")
    return document.get("packages", []), folder


def _preferences(packages: Sequence[LockedPackage]) -> str:
    """Return what uv takes for its own earlier output, whose versions it keeps where it can; empty for none."""
    lines = []
    for package in packages:
        if not package.is_git:
            lines += ["[[packages]]", f"name = {json.dumps(package.name)}", f"version = {json.dumps(package.version)}"]
    if not lines:
        return ""
    return "\n".join(['lock-version = "1.0"', 'created-by = "uv"', *lines])


def _compile(request: PipRequest, settings: Settings, scratch: Path, *options: str) -> str:
    """Run `uv pip compile`, and return what it prints."""
    arguments = ["pip", "compile", "-", "--no-header", "--no-sources", *request.target.options(), *options]
    arguments += _options_beside_conda(request, scratch)
    feed = "\n".join(request.requirements)
    # A folder of wheels on this machine is the last resort: colleagues cannot install from it.
    if has_local_extras(settings):
        with contextlib.suppress(PackageError):
            return run_uv(arguments, settings, cwd=request.root, feed=feed, local_extras=False)
    try:
        return run_uv(arguments, settings, cwd=request.root, feed=feed)
    except UnresolvableError as error:
        # With pip's way of searching, uv takes an index that refuses the login for one that has no packages.
        if refusal := refusing_index(settings):
            raise LoginRefusedError(f"{refusal}, so uv could not use it:\n{error}", hint=LOGIN_HINT) from None
        raise


def _options_beside_conda(request: PipRequest, scratch: Path) -> list[str]:
    """Write the files that say what conda provides, and return the options for them.

    The files are given as addresses, because uv splits these two options at spaces.
    """
    options = []
    if request.provided:
        constraints = scratch / "constraints.txt"
        constraints.write_text("".join(f"{name}=={version}\n" for name, version in request.provided))
        options.append(f"--constraints={constraints.as_uri()}")
    if request.excluded:
        excludes = scratch / "excludes.txt"
        excludes.write_text("\n".join(request.excluded))
        options.append(f"--excludes={excludes.as_uri()}")
    return options + [f"--no-emit-package={name}" for name, _ in request.provided]


# Reading its answer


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


def _git_package(entry: PylockEntry, repository: PylockRepository) -> LockedPackage:
    commit = repository["commit-id"]
    url = f"git+{public_url(repository['url'])}@{commit}{_fragment(repository.get('subdirectory'))}"
    return LockedPackage("pip", entry["name"], entry.get("version", "0"), url, sha256=commit)


def _file_package(entry: PylockEntry, file: PylockSource, pylock_folder: Path, settings: Settings) -> LockedPackage:
    url = _address(file, pylock_folder)
    sha256 = file.get("hashes", {}).get("sha256") or _fetch_sha256(url, settings)
    return LockedPackage("pip", entry["name"], entry.get("version", "0"), url, sha256, size=file.get("size", 0))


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


def _fetch_sha256(url: str, settings: Settings) -> str:
    """Download a file to hash it, for an index that publishes no hashes."""
    import requests

    hasher = hashlib.sha256()
    try:
        if url.startswith("file:"):
            chunks = files.read_chunks(local_path(url))
        else:
            [url_with_login] = with_logins([url], settings)
            response = web.get(url_with_login, settings.pypi, {})
            response.raise_for_status()
            chunks = response.iter_content(_CHUNK_SIZE)
        for chunk in chunks:
            hasher.update(chunk)
    except requests.RequestException as error:
        raise NetworkError(f"cannot fetch {public_url(url)} to hash it: {type(error).__name__}") from None
    return hasher.hexdigest()
