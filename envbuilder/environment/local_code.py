"""Whether the source of a local package is still what a build installed.

The package may be a whole project, with data and scripts beside it that change all day. So the source is found from
what was installed, and the rest of the folder counts only where that cannot be done.
"""

from __future__ import annotations

import filecmp
import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from envbuilder.environment import listings
from envbuilder.environment.generation import Generation
from envbuilder.locking.packages import LocalPackage
from envbuilder.model.specifiers import normalise
from envbuilder.system.textio import parse_toml, read_project_file

_BUILD_FILES = ("setup.py", "setup.cfg", "MANIFEST.in", "CMakeLists.txt", "meson.build", "Cargo.toml")
_CODE = (".py", ".pyx", ".pxd", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".rs", ".f90", ".proto")
_COMPILED = (".so", ".pyd", ".dll")
_BUILD_OUTPUT = ("__pycache__", "build", "dist", "target", "node_modules")
_LARGEST_READ = 1 << 20  # larger files are data, and are known by size and time


def fingerprints(packages: Sequence[LocalPackage], project: Path, prefix: Path) -> dict[str, str]:
    """A checksum of the source of each local package that is installed in `prefix`."""
    return {package.name: _fingerprint(package, project, prefix) for package in packages}


def fingerprints_as_built(
    packages: Sequence[LocalPackage], project: Path, prefix: Path, began: float
) -> dict[str, str]:
    """`fingerprints` for a new build. A package that was saved during the build gets one that fits nothing."""
    found = fingerprints(packages, project, prefix)
    for package in packages:
        if any(source.stat().st_mtime >= began for source in _unlike_their_copies(package, project, prefix)):
            found[package.name] = "outdated"
    return found


def changed_packages(generation: Generation, project: Path) -> list[str]:
    """The local packages whose source changed after they were installed."""
    recorded, prefix = generation.record.local_code, generation.prefix
    if recorded is None:
        return [
            package.name for package in generation.lock.facts.local if _unlike_their_copies(package, project, prefix)
        ]
    now = fingerprints(generation.lock.facts.local, project, prefix) if recorded else {}
    return [name for name in recorded if now.get(name) != recorded[name]]


def _fingerprint(package: LocalPackage, project: Path, prefix: Path) -> str:
    folder = project / package.path
    if not folder.is_dir():  # an archive, whose bytes are one of the lock's inputs
        return ""
    sources = {folder / name for name in _BUILD_FILES}
    if not package.editable:
        sources |= set(_sources(folder, _installed(package, prefix)))
    hasher = hashlib.sha256(_build_settings(folder / "pyproject.toml").encode())
    for path in sorted(filter(Path.is_file, sources)):
        status = path.stat()
        content = path.read_bytes() if status.st_size <= _LARGEST_READ else b"%d" % status.st_mtime_ns
        hasher.update(os.fsencode(f"{path.relative_to(folder).as_posix()}\0{status.st_size}\0") + content)
    return hasher.hexdigest()


def _build_settings(pyproject: Path) -> str:
    """The part of a pyproject.toml that says how to build. Other tools' settings, ours among them, do not."""
    document = parse_toml(read_project_file(pyproject), str(pyproject)) if pyproject.is_file() else {}
    system = document.get("build-system", {})
    builders = str(system or "setuptools").replace("_", "-")
    tools = {name: table for name, table in document.get("tool", {}).items() if name.replace("_", "-") in builders}
    return repr([document.get("project"), system, tools])


def _installed(package: LocalPackage, prefix: Path) -> dict[str, Path]:
    """The package's files, by their paths from site-packages. Those of scripts and data start with two dots."""
    dist_info = listings.dist_infos(prefix).get(normalise(package.name))
    if not dist_info:
        return {}
    paths = (file.path for file in listings.wheel_files(dist_info))
    own = (path for path in paths if not path.startswith(dist_info.name) and not path.endswith(".pyc"))
    return {path: dist_info.parent / path for path in own}


def _sources(folder: Path, installed: dict[str, Path]) -> Iterator[Path]:
    """The files that the installed ones were made from, and any new ones beside them."""
    bases = _bases(folder)
    yield from (base / Path(path).name for path in installed if path.startswith("..") for base in bases)
    tops = {path.partition("/")[0] for path in installed} - {".."}
    origins = [base / top for base in bases for top in tops if (base / top).exists()]
    for origin in origins:
        yield from _files_under(origin) if origin.is_dir() else [origin]
    # A new package or module that the builder would find by itself.
    yield from (base / "__init__.py" for base in bases)
    is_traced = tops and tops == {origin.name for origin in origins}
    is_compiled = any(path.endswith(_COMPILED) for path in installed)
    searched = folder / "src" if is_traced and not is_compiled else folder
    yield from (path for path in _files_under(searched) if path.suffix in _CODE)


def _bases(folder: Path) -> list[Path]:
    """Where a package's top-level modules may lie: in its folder, or one level down as in src/."""
    return [folder, *(child for child in sorted(folder.iterdir()) if child.is_dir() and _is_source_folder(child))]


def _is_source_folder(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / name) for name in ("pyvenv.cfg", "conda-meta"))
    is_output = folder.name in _BUILD_OUTPUT and not os.path.exists(folder / "__init__.py")
    return not (folder.name.startswith(".") or folder.suffix == ".egg-info" or is_output or is_environment)


def _files_under(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if _is_source_folder(Path(folder, name))]
        yield from (Path(folder, name) for name in names if name[0] != "." and not name.endswith((".pyc", "~")))


def _unlike_their_copies(package: LocalPackage, project: Path, prefix: Path) -> list[Path]:
    """The source files that differ from what is installed under their names."""
    folder = project / package.path
    if package.editable or not folder.is_dir():
        return []
    bases, unlike = _bases(folder), []
    for path, copy in _installed(package, prefix).items():
        sources = [base / path for base in bases if not path.startswith("..") and (base / path).is_file()]
        if copy.is_file() and not any(filecmp.cmp(source, copy, shallow=False) for source in sources):
            unlike += sources
    return unlike
