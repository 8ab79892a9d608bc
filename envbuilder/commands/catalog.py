"""`catalog`: show and extend what envbuilder knows of each release."""

from pathlib import Path
from typing import NamedTuple

from envbuilder.catalog.fatbin import main_code
from envbuilder.catalog.model import Build, Catalog, GpuCode, Library, Run, SidePin
from envbuilder.catalog.rows import code_row
from envbuilder.catalog.scanner import Scan
from envbuilder.catalog.scans import Scans, read_users_scans, users_file, write_scans
from envbuilder.cuda.packages import is_library_package, library_kind
from envbuilder.cuda.scanning import core_binaries, library_row
from envbuilder.environment import mutex
from envbuilder.frameworks.catalog import load_catalog
from envbuilder.frameworks.tensorflow.catalog import packaged_scans
from envbuilder.frameworks.tensorflow.harvest import Harvest
from envbuilder.frameworks.tensorflow.names import is_named_like_tensorflow
from envbuilder.frameworks.tensorflow.scanning import build_row, principal_binaries, scan_with_headers
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError
from envbuilder.model.specifiers import normalise, satisfies
from envbuilder.model.stack import Stack
from envbuilder.model.versions import Numbers, numbers, show
from envbuilder.registry.configuration import load_settings
from envbuilder.selection.constraints import parse_specifier
from envbuilder.system.progress import Progress
from envbuilder.system.storage import storage_errors


class StackRun(NamedTuple):
    """A stack that was installed and run, and how that went."""

    stack: Stack
    run: Run

    def to_json(self) -> Json:
        return self.stack.pins() | self.run.to_json()


class BuildDescription(NamedTuple):
    """All that the catalogue knows of one build."""

    build: Build
    side_pins: list[SidePin]
    runs: list[StackRun]
    runs_of_other_patches: dict[str, list[StackRun]]  # for each other release that the build speaks for

    @property
    def patch_runs(self) -> list[StackRun]:
        """The runs of all the other releases that the build speaks for."""
        return [run for runs in self.runs_of_other_patches.values() for run in runs]

    def to_json(self) -> Json:
        build = self.build
        return {
            "package": build.package,
            "version": build.version,
            "source": build.source,
            "platform": build.platform,
            "cuda": show(build.cuda) or None,
            "cudnn": show(build.cudnn) or None,
            "python": build.patches[build.version],
            "glibc": show(build.glibc) or None,
            "sass": list(build.code.sass) if build.code else [],
            "ptx": list(build.code.ptx) if build.code else [],
            "code": str(build.code or "none"),
            "elementwise_code": str(build.embedded) if build.embedded else None,
            "loads": list(build.loads),
            "inherited_by": list(self.runs_of_other_patches),
            "side_pins": [pin.requirement for pin in self.side_pins],
            "grade": build.grade,
            "origin": build.origin,
            "runs": [run.to_json() for run in self.runs],
            "patch_runs": [run.to_json() for run in self.patch_runs],
        }


class CatalogResult(NamedTuple):
    """The result of `catalog list` and of `catalog show`."""

    date: str
    builds: list[BuildDescription]
    libraries: list[Library]

    def to_json(self) -> Json:
        return {
            "date": self.date,
            "tensorflow": [build.to_json() for build in self.builds],
            "libraries": [_library_to_json(library) for library in self.libraries],
            "findings": [],
        }


class ScanResult(NamedTuple):
    """The result of `catalog scan`."""

    scan: Scan
    code: GpuCode | None  # that of the binaries which speak for the whole
    elementwise_code: GpuCode | None

    def to_json(self) -> Json:
        return self.scan.to_json() | {
            "code": code_row(self.code) if self.code else None,
            "elementwise_code": code_row(self.elementwise_code) if self.elementwise_code else None,
            "findings": [],
        }


def _library_to_json(library: Library) -> Json:
    return {
        "kind": library.kind,
        "package": library.package,
        "version": library.version,
        "source": library.source or "",
        "platform": library.platform or "",
        "grade": library.grade,
        "origin": library.origin,
        "cuda": show(library.cuda),
        "code": str(library.code),
    }


def list_catalog() -> CatalogResult:
    """Describe every build and every library."""
    catalog = load_catalog()
    return CatalogResult(
        catalog.date, [_describe(build, catalog) for build in catalog.of("tensorflow").builds], catalog.libraries
    )


def describe_release(version: str) -> CatalogResult:
    """Describe the builds that speak for a version, or for a range of versions."""
    if not version:
        return list_catalog()
    catalog = load_catalog()
    specifier = parse_specifier(version)
    builds = [
        build
        for build in catalog.of("tensorflow").builds
        if any(satisfies(patch, specifier) for patch in build.patches)
    ]
    if not builds:
        hint = "`envbuilder catalog list` shows what it has, and `envbuilder catalog update RELEASE` scans a new one"
        raise InputError(f"the catalogue has no TensorFlow {version}", hint=hint)
    return CatalogResult(catalog.date, [_describe(build, catalog) for build in builds], libraries=[])


def _describe(build: Build, catalog: Catalog) -> BuildDescription:
    other_patches = [version for version in build.patches if version != build.version]
    return BuildDescription(
        build,
        side_pins=catalog.of("tensorflow").side_pins_of(build.version, (), build.source),
        runs=_runs_of(build, build.version, catalog),
        runs_of_other_patches={version: _runs_of(build, version, catalog) for version in other_patches},
    )


def _runs_of(build: Build, version: str, catalog: Catalog) -> list[StackRun]:
    """Return the runs of one of the releases that a build speaks for. Only Linux's stacks are run."""
    if build.platform != "linux-64":
        return []
    runs = []
    for stack, run in catalog.of("tensorflow").runs.items():
        is_same_release = stack.source == build.source and stack.tensorflow == version
        if is_same_release and (build.source == "pypi" or _is_variant_for(build, stack.cuda, catalog)):
            runs.append(StackRun(stack, run))
    return runs


def _is_variant_for(build: Build, cuda: Numbers, catalog: Catalog) -> bool:
    """Return whether, among conda's builds of its release, this is the one that is installed with `cuda`."""
    variants = [
        other
        for other in catalog.of("tensorflow").builds
        if other.source == build.source and other.version == build.version
    ]
    return build.cuda == max(variant.cuda for variant in variants if variant.cuda <= cuda)


def scan_path(path: Path) -> ScanResult:
    """Read the GPU code out of a wheel, a conda package, a library or an environment."""
    scan = scan_with_headers(path)
    binaries = principal_binaries(scan)
    binaries = core_binaries("cudnn", binaries) or binaries
    return ScanResult(
        scan,
        code=main_code(binary.fatbin for binary in binaries),
        elementwise_code=main_code(binary.embedded for binary in binaries),
    )


def add_package(path: Path) -> str:
    """Scan one package into the user's own catalogue, and return its name and version."""
    scan = scan_with_headers(path)
    name = normalise(scan.name)
    if numbers(scan.version) and is_named_like_tensorflow(name):
        added = Scans([build_row(scan)], [])
    elif numbers(scan.version) and is_library_package(name):
        added = Scans([], [library_row(library_kind(name), scan)])
    else:
        raise InputError("not a package of TensorFlow, cuDNN, cuBLAS or the CUDA toolkit", where=scan.file)
    write_scans(users_file(), read_users_scans(), added)
    row = added.builds[0] if added.builds else added.libraries[0]
    return f"{row['package']} {row['version']}"


def update_catalog(release: str | None, output: Path | None, progress: Progress) -> list[str]:
    """Scan what the registries have and the catalogue lacks, and return the names of those files.

    With a `release`, that is only its wheels and their libraries. With `output`, what is known is scanned too, and the
    rows are written there.
    """
    specifier = None if release is None else parse_specifier(release)
    packaged, own = packaged_scans(), read_users_scans()
    known = Scans([], []) if output else Scans(packaged.builds + own.builds, packaged.libraries + own.libraries)
    with storage_errors(), mutex.using_cache(progress):
        harvest = Harvest(known, load_settings(), progress)
        found = harvest.releases(specifier) if specifier else harvest.everything()
        if output:
            write_scans(output, found)
        elif found.builds or found.libraries or not specifier:  # a full look dates the catalogue, whatever it finds
            write_scans(users_file(), own, found)
    return [row["file"] for row in (*found.builds, *found.libraries)]
