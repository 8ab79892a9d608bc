"""Choose the builds of TensorFlow that the catalogue covers, and scan them and the libraries that they ask for."""

from collections.abc import Iterable
from typing import NamedTuple

from envbuilder.catalog.harvest import (
    RegistryFile,
    last_conda_build,
    list_conda_packages,
    list_wheels,
    no_such_release,
    pythons_named_in,
    scan_once,
)
from envbuilder.catalog.scans import BuildRow, LibraryRow, Scans
from envbuilder.cuda.harvest import (
    conda_libraries,
    grouped_by_cuda,
    library_wheels,
    new_libraries,
    outermost_releases,
)
from envbuilder.frameworks.tensorflow import names, releases
from envbuilder.frameworks.tensorflow.scanning import build_row, scan_with_headers
from envbuilder.model.kinds import PLATFORMS, Platform
from envbuilder.model.specifiers import satisfies
from envbuilder.model.versions import Numbers
from envbuilder.registry.listing import list_releases
from envbuilder.registry.settings import Settings
from envbuilder.system.progress import Progress

_OLDEST_SCANNED = (1, 3)
# These cuDNN wheels are the only ones that suit both Kepler and TensorFlow 2.12 to 2.14, and no release asks for most.
_ALSO_SCANNED = "nvidia-cudnn-cu11>=8.5,<8.9"


class Representative(NamedTuple):
    """The one file that is scanned for several."""

    file: RegistryFile
    patches: dict[str, list[str]]  # the Pythons of each release that it speaks for


class Harvest:
    """Scans the files on the registries that `known` lacks."""

    def __init__(self, known: Scans, settings: Settings, progress: Progress) -> None:
        self._known = known
        self._settings = settings
        self._progress = progress

    def everything(self) -> Scans:
        """Return the new rows of all the builds and libraries that the catalogue covers."""
        self._progress.step(f"Scanning {names.TITLE}'s wheels")
        builds = self._new_builds(tensorflow_wheels(self._settings))
        self._progress.step("Scanning NVIDIA's wheels")
        requirements = wheel_requirements([*self._known.builds, *builds]) | {_ALSO_SCANNED}
        libraries = self._new_libraries(library_wheels(requirements, "linux-64", self._settings))
        self._progress.step("Scanning conda-forge's packages")
        libraries += self._new_libraries(conda_libraries(self._settings))
        builds += self._new_builds(conda_gpu_builds(self._settings))
        return self._dated(builds, libraries)

    def releases(self, specifier: str) -> Scans:
        """Return the new rows of the minors on PyPI that have such a release, and of libraries enough to plan them."""
        self._progress.step(f"Scanning {names.TITLE}'s wheels")
        offered = tensorflow_wheels(self._settings)
        wheels = [wheel for wheel in offered if any(satisfies(version, specifier) for version in wheel.patches)]
        if not wheels:
            raise no_such_release(names.TITLE, specifier, (wheel.file.version for wheel in offered))
        builds = self._new_builds(wheels)
        self._progress.step("Scanning NVIDIA's wheels")
        digests = {wheel.file.artifact.digest for wheel in wheels}
        rows = [row for row in (*self._known.builds, *builds) if row["sha256"] in digests]
        outermost = library_wheels(wheel_requirements(rows), "linux-64", self._settings, outermost_releases)
        return self._dated(builds, self._new_libraries(outermost))

    def _dated(self, builds: list[BuildRow], libraries: list[LibraryRow]) -> Scans:
        versions = {version for row in builds for version in row["patches"]}
        dates = release_dates(self._settings) if versions else {}
        return Scans(builds, libraries, dates={version: day for version, day in dates.items() if version in versions})

    def _new_builds(self, builds: Iterable[Representative]) -> list[BuildRow]:
        known = {row["sha256"]: row for row in self._known.builds}
        rows = []
        for file, patches in builds:
            row = known.get(file.artifact.digest)
            if row is None:
                rows.append(build_row(scan_once(file, scan_with_headers, self._settings, self._progress), patches))
            elif row["patches"] != patches:  # a wheel for another Python came later, say
                rows.append({**row, "patches": patches})
        return rows

    def _new_libraries(self, files: Iterable[RegistryFile]) -> list[LibraryRow]:
        return new_libraries(files, self._known.libraries, self._settings, self._progress)


def release_dates(settings: Settings) -> dict[str, str]:
    """Return the day of each final release that the index dates. Under two names, the later day counts."""
    dates: dict[str, str] = {}
    for offers in list_releases([names.PACKAGE, names.GPU_PACKAGE], settings).values():
        for offer in offers:
            if offer.date and not offer.is_prerelease:
                dates[offer.version] = max(offer.date, dates.get(offer.version, ""))
    return dates


def wheel_requirements(builds: Iterable[BuildRow]) -> set[str]:
    """Return the requirements by which NVIDIA's wheels are chosen for scanning."""
    return {requirement for row in builds if row["source"] == "pypi" for requirement in row["requires"]}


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
