"""A lock's pip packages as a pylock.toml (PEP 751), for any installer that reads the standard."""

import hashlib
import posixpath
from collections.abc import Sequence
from pathlib import Path

from envbuilder.locking.lockfile import Lock
from envbuilder.locking.packages import LocalPackage, LockedPackage, managed_by
from envbuilder.model.documents import Json
from envbuilder.model.specifiers import normalise
from envbuilder.model.versions import numbers, show
from envbuilder.system import files

PYLOCK_NAME = "pylock.toml"
_HEADER = "# Install after explicit.txt, with: uv pip install --python PREFIX/bin/python -r pylock.toml\n"
_MARKERS = {
    "linux-64": "sys_platform == 'linux' and platform_machine == 'x86_64'",
    "linux-aarch64": "sys_platform == 'linux' and platform_machine == 'aarch64'",
    "osx-arm64": "sys_platform == 'darwin' and platform_machine == 'arm64'",
    "win-64": "sys_platform == 'win32' and platform_machine == 'AMD64'",
}


def render_pylock(lock: Lock, packages: Sequence[LockedPackage], root: Path, to_root: str) -> str:
    """Return the file's text. `packages` are the lock's, at the addresses to write; `to_root` leads to the project."""
    import tomlkit

    document: Json = {"lock-version": "1.0", "created-by": "envbuilder"}
    if marker := _MARKERS.get(lock.platform):
        document["environments"] = [marker]
    for package in managed_by("conda", packages):
        if package.name == "python":
            document["requires-python"] = f"=={show(numbers(package.version)[:2])}.*"
    entries = [_entry(package, package.name in lock.facts.direct) for package in managed_by("pip", packages)]
    entries += [_local_entry(package, root, to_root) for package in lock.facts.local]
    document["packages"] = sorted(entries, key=lambda entry: entry["name"])
    return _HEADER + tomlkit.dumps(document)


def _entry(package: LockedPackage, is_direct: bool) -> Json:
    """Return the table of a package that has an address. A source tree's has no version, as the standard demands."""
    entry: Json = {"name": normalise(package.name)}
    url, _, _ = package.url.partition("#")
    within = {"subdirectory": package.subdirectory} if package.subdirectory else {}
    if package.is_git:
        repository = url.removeprefix("git+").removesuffix(f"@{package.sha256}")
        return entry | {"vcs": {"type": "git", "url": repository, "commit-id": package.sha256, **within}}

    entry["version"] = package.version
    hashes = {"sha256": package.sha256} if package.sha256 else {"md5": package.md5}
    if is_direct or not _has_standard_filename(package):
        return entry | {"archive": {"url": url, **within, "hashes": hashes}}
    file = {"name": package.filename, "url": url, "hashes": hashes}
    return entry | ({"wheels": [file]} if package.is_wheel else {"sdist": file})


def _has_standard_filename(package: LockedPackage) -> bool:
    """Return whether the file's name gives the package's name and version. Some old ones on PyPI do not."""
    from packaging.utils import parse_sdist_filename, parse_wheel_filename
    from packaging.version import Version

    parse = parse_wheel_filename if package.is_wheel else parse_sdist_filename
    try:
        return parse(package.filename)[:2] == (normalise(package.name), Version(package.version))
    except ValueError:
        return False


def _local_entry(package: LocalPackage, root: Path, to_root: str) -> Json:
    entry: Json = {"name": normalise(package.name)}
    path = posixpath.normpath(f"{to_root}/{package.path}")
    if (root / package.path).is_file():
        sha256 = files.hash_file(root / package.path, hashlib.sha256())
        return entry | {"archive": {"path": path, "hashes": {"sha256": sha256}}}
    return entry | {"directory": {"path": path, "editable": package.editable}}
