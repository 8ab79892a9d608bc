"""Choose the builds of TensorFlow that the catalogue covers, and scan them and the libraries that they ask for."""

from collections.abc import Iterable
from typing import NamedTuple

from envbuilder.catalog.harvest import (
    RegistryFile,
    last_conda_build,
    list_conda_packages,
    list_wheels,
    pythons_named_in,
    scan_once,
)
from envbuilder.catalog.scans import BuildRow, LibraryRow, Scans
from envbuilder.cuda.harvest import conda_libraries, grouped_by_cuda, harvest_library, library_wheels
from envbuilder.frameworks.tensorflow import names, releases
from envbuilder.frameworks.tensorflow.scanning import build_row, scan_with_headers
from envbuilder.model.kinds import PLATFORMS, Platform
from envbuilder.model.versions import Numbers
from envbuilder.registry.settings import Settings
from envbuilder.system.progress import Progress

_OLDEST_SCANNED = (1, 3)
# These cuDNN wheels are the only ones that suit both Kepler and TensorFlow 2.12 to 2.14, and no release asks for most.
_ALSO_SCANNED = "nvidia-cudnn-cu11>=8.5,<8.9"


class Representative(NamedTuple):
    """The one file that is scanned for several."""

    file: RegistryFile
    patches: dict[str, list[str]]  # the Pythons of each release that it speaks for


def scan_registries(settings: Settings, progress: Progress, known: Scans) -> Scans:
    """Return rows for every covered build and library that `known` lacks."""
    known_hashes = {row["sha256"] for row in (*known.builds, *known.libraries)}
    known_builds = {row["sha256"]: row for row in known.builds}

    def scan_new_builds(builds: Iterable[Representative]) -> list[BuildRow]:
        rows = []
        for file, patches in builds:
            row = known_builds.get(file.artifact.digest)
            if row is None:
                rows.append(build_row(scan_once(file, scan_with_headers, settings, progress), patches))
            elif row["patches"] != patches:  # a wheel for another Python came later, say
                rows.append({**row, "patches": patches})
        return rows

    def scan_new_libraries(files: Iterable[RegistryFile]) -> list[LibraryRow]:
        return [harvest_library(file, settings, progress) for file in files if file.artifact.digest not in known_hashes]

    progress.step("Scanning TensorFlow's wheels")
    builds = scan_new_builds(tensorflow_wheels(settings))
    progress.step("Scanning NVIDIA's wheels")
    libraries = scan_new_libraries(library_wheels(wheel_requirements([*known.builds, *builds]), settings))
    progress.step("Scanning conda-forge's packages")
    libraries += scan_new_libraries(conda_libraries(settings))
    builds += scan_new_builds(conda_gpu_builds(settings))
    return Scans(builds, libraries)


def wheel_requirements(builds: Iterable[BuildRow]) -> set[str]:
    """Return the requirements by which NVIDIA's wheels are chosen for scanning."""
    declared = {requirement for row in builds if row["source"] == "pypi" for requirement in row["requires"]}
    return declared | {_ALSO_SCANNED}


def tensorflow_wheels(settings: Settings) -> list[Representative]:
    """Return a wheel of the last patch of every minor, for each platform."""
    return [wheel for platform in PLATFORMS for wheel in _last_patches(platform, settings)]


def _last_patches(platform: Platform, settings: Settings) -> list[Representative]:
    by_minor: dict[Numbers, Representative] = {}
    for package in (names.GPU_PACKAGE, names.PACKAGE):
        for version, wheels in list_wheels(package, platform, settings).items():
            minor = version.release[:2]
            if minor < _OLDEST_SCANNED or package != _package_with_gpu_code(minor):
                continue
            earlier_patches = by_minor[minor].patches if minor in by_minor else {}
            pythons = pythons_named_in(wheel.artifact.filename for wheel in wheels)
            last = max(wheels, key=lambda wheel: wheel.artifact.filename)
            by_minor[minor] = Representative(last, earlier_patches | {str(version): pythons})
    return list(by_minor.values())


def _package_with_gpu_code(minor: Numbers) -> str:
    return names.PACKAGE if minor >= releases.FIRST_WITH_GPU_IN_PLAIN_NAME else names.GPU_PACKAGE


def conda_gpu_builds(settings: Settings) -> list[Representative]:
    """Return the last build of each of conda-forge's GPU releases, for each CUDA that it is made for."""
    found = []
    for builds in grouped_by_cuda(list_conda_packages([f"{names.CONDA_CONTENTS} * cuda*"], settings)):
        last = last_conda_build(builds)
        pythons = pythons_named_in(file.build for file in builds)
        found.append(Representative(last, {last.version: pythons}))
    return found
