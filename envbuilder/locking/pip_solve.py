"""Resolve the pip part with uv, for the target's Python and system rather than for this one's."""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from envbuilder.locking.lockfile import LocalPackage, Lock, LockedPackage
from envbuilder.model.documents import Json
from envbuilder.model.errors import LoginRefusedError, NetworkError, PackageError, PackageGoneError, UnresolvableError
from envbuilder.model.kinds import Platform
from envbuilder.model.redact import direct_url, public_url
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


class PipTarget(NamedTuple):
    platform: Platform
    python: Numbers
    glibc: Numbers

    def options(self) -> list[str]:
        # uv knows no manylinux between 2.17 and 2.28, nor past 2.40.
        minor = 17 if self.glibc <= (2, 17) else 28 if self.glibc <= (2, 28) else min(max(self.glibc[1], 31), 40)
        system = "x86_64-pc-windows-msvc" if self.platform == "win-64" else f"x86_64-manylinux_2_{minor}"
        # Markers are to be read for the minor's last patches, which are what conda installs.
        python = self.python if len(self.python) > 2 else (*self.python, 99)
        return [f"--python={sys.executable}", f"--python-version={show(python)}", f"--python-platform={system}"]


class PipRequest(NamedTuple):
    requirements: list[str]
    target: PipTarget
    root: Path
    keep: Sequence[LockedPackage] = ()
    provided: tuple[tuple[str, str], ...] = ()  # what conda installs, which pip must accept and leave alone
    excluded: tuple[str, ...] = ()


class PipSolution(NamedTuple):
    packages: list[LockedPackage]
    local: list[LocalPackage]
    direct: list[str]  # names of those that come from an address of their own, not from an index


def _compile(request: PipRequest, settings: Settings, folder: Path, *options: str) -> str:
    arguments = ["pip", "compile", "-", "--no-header", "--no-sources", *request.target.options(), *options]
    (folder / "constraints.txt").write_text("".join(f"{name}=={version}\n" for name, version in request.provided))
    (folder / "excludes.txt").write_text("\n".join(request.excluded))
    # As addresses, because uv splits these two options at spaces.
    arguments += [f"--constraints={(folder / 'constraints.txt').as_uri()}"] if request.provided else []
    arguments += [f"--excludes={(folder / 'excludes.txt').as_uri()}"] if request.excluded else []
    arguments += [f"--no-emit-package={name}" for name, _ in request.provided]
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


def _preferences(packages: Sequence[LockedPackage]) -> str:
    """An earlier output file, whose versions uv keeps where it can."""
    lines = ['lock-version = "1.0"', 'created-by = "uv"']
    for package in packages:
        if not package.is_git:
            lines += ["[[packages]]", f"name = {json.dumps(package.name)}", f"version = {json.dumps(package.version)}"]
    return "\n".join(lines) if len(lines) > 2 else ""


def _entries(request: PipRequest, settings: Settings, *options: str) -> tuple[list[Json], Path]:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "pylock.toml")
        if preferences := _preferences(request.keep):
            output.write_text(preferences, encoding="utf-8")
        _compile(request, settings, Path(scratch), f"--output-file={output}", *options)
        return parse_toml(output.read_text(encoding="utf-8"), "uv's answer").get("packages", []), output.parent


def _address(file: Json, base: Path) -> str:
    return str(file["url"]) if "url" in file else Path(os.path.normpath(base / file["path"])).as_uri()


def _fragment(source: Json) -> str:
    return f"#subdirectory={quote(source['subdirectory'])}" if source.get("subdirectory") else ""


def _best_wheel(wheels: list[Json]) -> Json:
    """Compiled before pure, then the one that the oldest systems can load."""

    def rank(wheel: Json) -> tuple[bool, Numbers, str]:
        name = (wheel.get("url") or wheel["path"]).rpartition("/")[2]
        return name.endswith("-any.whl"), numbers(glibc_floor(name) or "9"), name

    return min(wheels, key=rank)


def solve_pip(request: PipRequest, settings: Settings) -> PipSolution:
    solution = PipSolution([], [], [])
    if not request.requirements:
        return solution
    entries, base = _entries(request, settings, f"--only-binary={_COMPILED}")
    for entry in entries:
        name, version = entry["name"], entry.get("version", "0")
        place = entry.get("directory") or entry.get("archive", {})
        if "path" in place:
            path = Path(os.path.relpath(base / place["path"], request.root)).as_posix()
            solution.local.append(LocalPackage(name, path, bool(place.get("editable"))))
        elif vcs := entry.get("vcs"):
            url = f"git+{public_url(vcs['url'])}@{vcs['commit-id']}{_fragment(vcs)}"
            solution.packages.append(LockedPackage("pip", name, version, url, vcs["commit-id"]))
            solution.direct.append(name)
        else:
            file = place or (_best_wheel(entry["wheels"]) if entry.get("wheels") else entry["sdist"])
            url = _address(file, base)
            digest = file.get("hashes", {}).get("sha256") or _hash_of(url, settings)
            if place:
                url = direct_url(url.partition("#")[0]) + _fragment(place)
            solution.packages.append(LockedPackage("pip", name, version, url, digest, size=file.get("size", 0)))
            solution.direct.extend([name] if place else [])
    return solution


def _hash_of(url: str, settings: Settings) -> str:
    """For an index that publishes none."""
    import hashlib

    import requests

    digest = hashlib.sha256()
    try:
        if url.startswith("file:"):
            chunks = files.read_chunks(local_path(url))
        else:
            response = web.get(with_logins([url], settings)[0], settings.pypi, {})
            response.raise_for_status()
            chunks = response.iter_content(1 << 20)
        for chunk in chunks:
            digest.update(chunk)
    except requests.RequestException as error:
        raise NetworkError(f"cannot fetch {public_url(url)} to hash it: {type(error).__name__}") from None
    return digest.hexdigest()


def required_by(name: str, request: PipRequest, settings: Settings) -> list[str]:
    """The packages that pulled `name` in. pylock.toml has no edges, so this solves again."""
    with tempfile.TemporaryDirectory() as scratch:
        text = _compile(request, settings, Path(scratch), "--annotation-style=line")
    found = re.search(rf"(?m)^{re.escape(name)}[= ].*# via (.*)", text)
    return found[1].split(", ") if found else []


def look_up(packages: Sequence[LockedPackage], lock: Lock, settings: Settings) -> dict[LockedPackage, str]:
    """The addresses at which the user's index has these very files."""
    floors = [numbers(glibc_floor(package.filename) or "") for package in packages]
    target = PipTarget(lock.platform, lock.stack.python or (3,), max([(2, 28), *floors]))
    request = PipRequest([f"{package.name}=={package.version}" for package in packages], target, Path.cwd())
    hint = "check your index; or choose builds that it has with `envbuilder lock --upgrade`"
    try:
        entries, base = _entries(request, settings, "--no-deps")
    except UnresolvableError as error:
        raise PackageGoneError(f"a locked package cannot be found in the index:\n{error}", hint=hint) from None
    urls = [_address(file, base) for e in entries for file in (*e.get("wheels", ()), *filter(None, [e.get("sdist")]))]
    by_name = {unquote(public_url(url).rpartition("/")[2]): url for url in urls}
    for package in packages:
        if package.filename not in by_name:
            raise PackageGoneError(f"{package.filename} is gone from the index", hint=hint)
    return {package: by_name[package.filename] for package in packages}
