"""Whether the source of a local package is still what a build installed.

The package may be a whole project, with data and scripts beside it that change all day. So the source is found from
what was installed, and the rest of the folder counts only where that cannot be done.
"""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from envbuilder.environment import listings
from envbuilder.environment.generation import Generation
from envbuilder.environment.layout import CONDA_META
from envbuilder.locking.inputs import read_pyproject
from envbuilder.locking.packages import LocalPackage
from envbuilder.model.specifiers import normalise

_BUILD_FILES = ("setup.py", "setup.cfg", "MANIFEST.in", "CMakeLists.txt", "meson.build", "Cargo.toml")
_CODE = (".py", ".pyx", ".pxd", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".rs", ".f90", ".proto")
_COMPILED = (".so", ".pyd", ".dll")
_BUILD_OUTPUT = ("__pycache__", "build", "dist", "target", "node_modules")
_LARGEST_READ = 1 << 20  # larger files are data, and are known by size and time
# In place of a fingerprint:
_FITS_NOTHING = "outdated"
_LEFT_OUT = "left out"


def fingerprints(packages: Sequence[LocalPackage], project: Path, prefix: Path) -> dict[str, str]:
    """Return a checksum of the source of each local package that is installed in `prefix`."""
    return {package.name: _fingerprint(package, project, prefix) for package in packages}


def fingerprints_as_built(
    packages: Sequence[LocalPackage], project: Path, prefix: Path, began: float
) -> dict[str, str]:
    """Return `fingerprints` for a new build. A package that was saved during the build gets one that fits nothing."""
    found = fingerprints(packages, project, prefix)
    for package in packages:
        if any(source.stat().st_mtime >= began for source in _unlike_their_copies(package, project, prefix)):
            found[package.name] = _FITS_NOTHING
    return found


def fingerprints_of_absent(packages: Sequence[LocalPackage]) -> dict[str, str]:
    """Return what a build records of the local packages that `install --no-local` left out. No source fits it."""
    return {package.name: _LEFT_OUT for package in packages}


def are_left_out(generation: Generation) -> bool:
    """Return whether a build still waits for its lock's local packages."""
    return _LEFT_OUT in (generation.record.local_code or {}).values()


def changed_packages(generation: Generation, project: Path) -> list[str]:
    """Return the names of the local packages whose source changed after they were installed."""
    prefix = generation.prefix
    recorded = generation.record.local_code
    if recorded is None:  # release 1 took no fingerprints
        packages = generation.lock.facts.local
        return [package.name for package in packages if _unlike_their_copies(package, project, prefix)]
    if not recorded or are_left_out(generation):  # which spares reading the lock
        return []
    now = fingerprints(generation.lock.facts.local, project, prefix)
    return [name for name in recorded if now.get(name) != recorded[name]]


def _fingerprint(package: LocalPackage, project: Path, prefix: Path) -> str:
    folder = project / package.path
    if not folder.is_dir():  # an archive, whose bytes are one of the lock's inputs
        return ""
    sources = {folder / name for name in _BUILD_FILES}
    if not package.editable:
        sources |= set(_sources(folder, _installed(package, prefix)))
    hasher = hashlib.sha256(_build_settings(folder).encode())
    for path in sorted(filter(Path.is_file, sources)):
        status = path.stat()
        content = path.read_bytes() if status.st_size <= _LARGEST_READ else str(status.st_mtime_ns).encode()
        name_and_size = os.fsencode(f"{path.relative_to(folder).as_posix()}\0{status.st_size}\0")
        hasher.update(name_and_size + content)
    return hasher.hexdigest()


def _build_settings(folder: Path) -> str:
    """Return the part of a pyproject.toml that says how to build. Other tools' settings, ours among them, do not."""
    pyproject = read_pyproject(folder)
    build_system = pyproject.get("build-system", {})
    # A [tool.NAME] table belongs to the builder if [build-system] mentions NAME anywhere.
    mentioned = str(build_system or "setuptools").replace("_", "-")
    tools = {name: table for name, table in pyproject.get("tool", {}).items() if name.replace("_", "-") in mentioned}
    return repr([pyproject.get("project"), build_system, tools])


def _installed(package: LocalPackage, prefix: Path) -> dict[str, Path]:
    """Return the package's installed files, by their paths from site-packages. Metadata and bytecode are left out."""
    dist_info = listings.dist_infos(prefix).get(normalise(package.name))
    if not dist_info:
        return {}
    installed = {}
    for file in listings.wheel_files(dist_info):
        if not file.path.startswith(dist_info.name) and not file.path.endswith(".pyc"):
            installed[file.path] = dist_info.parent / file.path
    return installed


def _sources(folder: Path, installed: dict[str, Path]) -> Iterator[Path]:
    """Yield the files that the installed ones were made from, and any new ones beside them. Some may not exist."""
    bases = _bases(folder)
    for script in filter(listings.is_outside_site_packages, installed):
        yield from (base / Path(script).name for base in bases)

    top_names = {_first_part(path) for path in installed} - {".."}
    origins = [base / name for base in bases for name in top_names if (base / name).exists()]
    for origin in origins:
        if origin.is_dir():
            yield from _files_under(origin)
        else:
            yield origin

    # A new package or module that the builder would find by itself.
    yield from (base / "__init__.py" for base in bases)
    is_all_traced = bool(top_names) and top_names == {origin.name for origin in origins}
    is_compiled = any(path.endswith(_COMPILED) for path in installed)
    searched = folder / "src" if is_all_traced and not is_compiled else folder
    yield from (path for path in _files_under(searched) if path.suffix in _CODE)


def _first_part(path: str) -> str:
    first, _, _ = path.partition("/")
    return first


def _bases(folder: Path) -> list[Path]:
    """Return where a package's top-level modules may lie: in its folder, or one level down as in src/."""
    return [folder, *(child for child in sorted(folder.iterdir()) if child.is_dir() and _is_source_folder(child))]


def _is_source_folder(folder: Path) -> bool:
    """Return whether a folder may hold source: it is not hidden, a builder's output or an environment."""
    is_environment = any(os.path.exists(folder / name) for name in ("pyvenv.cfg", CONDA_META))
    is_output = folder.name in _BUILD_OUTPUT and not os.path.exists(folder / "__init__.py")
    return not (folder.name.startswith(".") or folder.suffix == ".egg-info" or is_output or is_environment)


def _files_under(top: Path) -> Iterator[Path]:
    """Yield the files in all source folders from `top` down, but for hidden ones, bytecode and editors' backups."""
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [name for name in subfolders if _is_source_folder(Path(folder, name))]
        for name in names:
            if not name.startswith(".") and not name.endswith((".pyc", "~")):
                yield Path(folder, name)


def _unlike_their_copies(package: LocalPackage, project: Path, prefix: Path) -> list[Path]:
    """Return the source files that differ from what is installed under their names."""
    import filecmp

    folder = project / package.path
    if package.editable or not folder.is_dir():
        return []
    bases = _bases(folder)
    unlike = []
    for path, copy in _installed(package, prefix).items():
        if listings.is_outside_site_packages(path) or not copy.is_file():
            continue
        sources = [base / path for base in bases if (base / path).is_file()]
        if not any(filecmp.cmp(source, copy, shallow=False) for source in sources):
            unlike += sources
    return unlike
