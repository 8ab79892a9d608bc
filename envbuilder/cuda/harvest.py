"""Choose the packages of cuDNN and cuBLAS that the catalogue covers, and scan them."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from packaging.requirements import Requirement

from envbuilder.catalog.harvest import RegistryFile, last_conda_build, list_conda_packages, list_wheels, scan_once
from envbuilder.catalog.scans import LibraryRow
from envbuilder.cuda import packages
from envbuilder.cuda.scanning import library_row, scan_library
from envbuilder.model.specifiers import normalise
from envbuilder.registry.settings import Settings
from envbuilder.system.progress import Progress

_UNCOVERED_CUDA = "13"  # no build in the catalogue is made for it
_CONDA_SPECS = (
    packages.CONDA_TOOLKIT,
    packages.CONDA_CUDNN_LABEL,
    packages.CONDA_CUDNN_CONTENTS,
    f"{packages.CONDA_CUBLAS} <{_UNCOVERED_CUDA}",
)


def library_wheels(requirements: Iterable[str], settings: Settings) -> list[RegistryFile]:
    """Return every cuDNN and cuBLAS wheel that one of `requirements` can resolve to."""
    return [wheel for wheels in _wheels_of_each_library(requirements, settings) for wheel in wheels]


def outermost_library_wheels(requirements: Iterable[str], settings: Settings) -> list[RegistryFile]:
    """Return the first and the last of each library's wheels among those. They serve the oldest and the newest GPUs."""
    ends = (end for wheels in _wheels_of_each_library(requirements, settings) for end in (*wheels[:1], *wheels[-1:]))
    return list(dict.fromkeys(ends))


def _wheels_of_each_library(requirements: Iterable[str], settings: Settings) -> Iterator[list[RegistryFile]]:
    """Yield, for each library that is required, a wheel of each release that may be taken, the oldest first."""
    specifiers = defaultdict(list)
    for requirement in map(Requirement, requirements):
        name = normalise(requirement.name)
        if packages.is_library_wheel(name):
            specifiers[name].append(requirement.specifier)
    for name, allowed in sorted(specifiers.items()):
        releases = list_wheels(name, "linux-64", settings)
        yield [wheels[-1] for version, wheels in releases.items() if any(version in each for each in allowed)]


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


def harvest_library(file: RegistryFile, settings: Settings, progress: Progress) -> LibraryRow:
    """Scan a package of cuDNN, cuBLAS or the toolkit, and return its row."""
    kind = packages.library_kind(file.package)
    return library_row(kind, scan_once(file, functools.partial(scan_library, kind), settings, progress))
