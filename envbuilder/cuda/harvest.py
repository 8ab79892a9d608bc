"""Choose the packages of cuDNN and cuBLAS that the catalogue covers, and scan them."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable

from packaging.requirements import Requirement
from packaging.version import Version

from envbuilder.catalog.harvest import RegistryFile, last_conda_build, list_conda_packages, list_wheels, scan_once
from envbuilder.catalog.scans import LibraryRow
from envbuilder.cuda import packages
from envbuilder.cuda.scanning import is_numbered_apart, library_row, scan_library
from envbuilder.cuda.toolkit_wheel import ToolkitWheels
from envbuilder.model.kinds import Platform
from envbuilder.model.specifiers import normalise
from envbuilder.registry.settings import Settings
from envbuilder.system.progress import Progress

_UNCOVERED_CUDA = "13"  # none of conda's builds in the catalogue is made for it
_CONDA_SPECS = (
    packages.CONDA_TOOLKIT,
    packages.CONDA_CUDNN_LABEL,
    packages.CONDA_CUDNN_CONTENTS,
    f"{packages.CONDA_CUBLAS} <{_UNCOVERED_CUDA}",
)

# Chooses among some releases, which come the oldest first.
Pick = Callable[[list[Version]], list[Version]]


def every_release(releases: list[Version]) -> list[Version]:
    return releases


def outermost_releases(releases: list[Version]) -> list[Version]:
    """Return the first and the last. They serve the oldest and the newest GPUs."""
    return releases[:1] + releases[-1:]


def newest_release(releases: list[Version]) -> list[Version]:
    return releases[-1:]


def library_wheels(
    requirements: Iterable[str], platform: Platform, settings: Settings, pick: Pick = every_release
) -> list[RegistryFile]:
    """Return a wheel of the releases of cuDNN and cuBLAS that are picked from those that each requirement allows."""
    specifiers = defaultdict(list)
    for requirement in map(Requirement, requirements):
        name = normalise(requirement.name)
        if packages.is_library_wheel(name):
            specifiers[name].append(requirement.specifier)
    found = []
    for name, allowed in sorted(specifiers.items()):
        releases = list_wheels(name, platform, settings)
        picked = {version for specifier in allowed for version in pick(list(specifier.filter(releases)))}
        found += [releases[version][-1] for version in sorted(picked)]
    return found


def conda_libraries(settings: Settings) -> list[RegistryFile]:
    """Return the last build of each toolkit, cuDNN and cuBLAS, for each CUDA that it is made for."""
    with_files = [file for file in list_conda_packages(_CONDA_SPECS, settings) if not _is_only_a_label(file)]
    return [last_conda_build(builds) for builds in grouped_by_cuda(with_files)]


def _is_only_a_label(file: RegistryFile) -> bool:
    """Return whether this is a cudnn package that leaves its files to libcudnn, as recent ones do."""
    needs_contents = any(spec.startswith(packages.CONDA_CUDNN_CONTENTS) for spec in file.depends)
    return file.package == packages.CONDA_CUDNN_LABEL and needs_contents


def grouped_by_cuda(conda_files: Iterable[RegistryFile]) -> list[list[RegistryFile]]:
    """Group the builds that are of one release, for one platform and one CUDA that the catalogue covers."""
    groups = defaultdict(list)
    for file in conda_files:
        cuda = packages.cuda_asked_for(file.depends)
        if not cuda.startswith(_UNCOVERED_CUDA):
            groups[file.platform, file.package, file.version, cuda].append(file)
    return [groups[key] for key in sorted(groups)]


def new_libraries(
    files: Iterable[RegistryFile], known: Iterable[LibraryRow], settings: Settings, progress: Progress
) -> list[LibraryRow]:
    """Scan those packages of cuDNN, cuBLAS or the toolkit that are not known, and return their rows."""
    digests = {row["sha256"] for row in known}
    new = [file for file in files if file.artifact.digest not in digests]
    needs_pins = any(is_numbered_apart(file.package) for file in new)
    cuda_by_cublas = ToolkitWheels(settings, progress).cuda_by_cublas() if needs_pins else {}
    rows = []
    for file in new:
        kind = packages.library_kind(file.package)
        found = scan_once(file, functools.partial(scan_library, kind), settings, progress)
        rows.append(library_row(kind, found, cuda_by_cublas))
    return rows
