"""`catalog`: show and extend what envbuilder knows of each release."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envbuilder.catalog.fatbin import main_code
from envbuilder.catalog.model import Build, Catalog, GpuCode, Library, Run, Section, SidePin
from envbuilder.catalog.rows import code_row
from envbuilder.catalog.scanner import Scan
from envbuilder.catalog.scans import Scans, joined, read_users_scans, users_file, write_scans
from envbuilder.environment import mutex
from envbuilder.frameworks.catalog import load_catalog, packaged_scans
from envbuilder.frameworks.harvest import harvest
from envbuilder.frameworks.scanning import rows_of, scan_anything
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError
from envbuilder.model.kinds import DEFAULT_FRAMEWORK, FRAMEWORKS, TITLES, Framework
from envbuilder.model.specifiers import satisfies
from envbuilder.model.stack import Stack
from envbuilder.model.versions import Numbers, show
from envbuilder.registry.configuration import load_settings
from envbuilder.selection.wishes import parse_specifier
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
            "inherits": build.inherits or None,
            "requires": list(build.requires),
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
        by_framework: dict[str, list[Json]] = {DEFAULT_FRAMEWORK: []}
        for description in self.builds:
            by_framework.setdefault(description.build.framework, []).append(description.to_json())
        return {
            "date": self.date,
            **by_framework,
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


def list_catalog(frameworks: Sequence[Framework] = ()) -> CatalogResult:
    """Describe every library, and every build of `frameworks`; by default, of TensorFlow."""
    catalog = load_catalog()
    chosen = _in_order(frameworks)
    builds = [_describe(build, catalog) for framework in chosen for build in catalog.of(framework).builds]
    return CatalogResult(catalog.date, builds, catalog.libraries)


def describe_release(version: str, frameworks: Sequence[Framework] = ()) -> CatalogResult:
    """Describe the builds that speak for a version, or for a range of versions."""
    if not version:
        return list_catalog(frameworks)
    catalog = load_catalog()
    chosen = _in_order(frameworks)
    releases, _, variant = version.partition("+")
    specifier = parse_specifier(releases, framework=chosen[0])
    builds = [build for framework in chosen for build in _builds_in(specifier, variant, catalog.of(framework))]
    if not builds:
        option = "".join(f" --framework {framework}" for framework in frameworks)
        hint = (
            f"`envbuilder catalog list{option}` shows what it has, "
            f"and `envbuilder catalog update{option} RELEASE` scans a new one"
        )
        if other := next((each for each in FRAMEWORKS if _builds_in(specifier, variant, catalog.of(each))), None):
            hint = f"for {TITLES[other]} {version}, use --framework {other}; {hint}"
        raise InputError(f"the catalogue has no {' or '.join(TITLES[each] for each in chosen)} {version}", hint=hint)
    return CatalogResult(catalog.date, [_describe(build, catalog) for build in builds], libraries=[])


def _in_order(frameworks: Sequence[Framework]) -> list[Framework]:
    """Return each of `frameworks` once, or the default one."""
    return [framework for framework in FRAMEWORKS if framework in frameworks] or [DEFAULT_FRAMEWORK]


def _builds_in(specifier: str, variant: str, section: Section) -> list[Build]:
    builds = [build for build in section.builds if variant in ("", build.variant)]
    return [build for build in builds if any(satisfies(patch, specifier) for patch in build.patches)]


def _describe(build: Build, catalog: Catalog) -> BuildDescription:
    other_patches = [version for version in build.patches if version != build.version]
    return BuildDescription(
        build,
        side_pins=catalog.of(build.framework).side_pins_of(build.version, (), build.source),
        runs=_runs_of(build, build.version, catalog),
        runs_of_other_patches={version: _runs_of(build, version, catalog) for version in other_patches},
    )


def _runs_of(build: Build, version: str, catalog: Catalog) -> list[StackRun]:
    """Return the runs of one of the releases that a build speaks for. Only Linux's stacks are run."""
    if build.platform != "linux-64":
        return []
    runs = []
    for stack, run in catalog.of(build.framework).runs.items():
        is_same_release = stack.source == build.source and stack.version == version
        if is_same_release and _is_variant_for(build, stack.cuda, catalog):
            runs.append(StackRun(stack, run))
    return runs


def _is_variant_for(build: Build, cuda: Numbers, catalog: Catalog) -> bool:
    """Return whether, among the builds of its release, this is the one that is installed with `cuda`."""
    if build.source == "pypi":
        return not build.is_plugin or build.cuda[:1] == cuda[:1]
    variants = [
        other
        for other in catalog.of(build.framework).builds
        if other.source == build.source and other.version == build.version
    ]
    return build.cuda == max(variant.cuda for variant in variants if variant.cuda <= cuda)


def scan_path(path: Path, framework: Framework | None = None) -> ScanResult:
    """Read the GPU code out of a wheel, a conda package, a library or an environment."""
    scan, binaries = scan_anything(path, framework)
    return ScanResult(
        scan,
        code=main_code(binary.fatbin for binary in binaries),
        elementwise_code=main_code(binary.embedded for binary in binaries),
    )


def add_package(path: Path) -> str:
    """Scan one package into the user's own catalogue, and return its name and version."""
    own = read_users_scans()
    added = rows_of(scan_anything(path).scan, joined(packaged_scans(), own).libraries)
    write_scans(users_file(), own, added)
    (row,) = added.rows
    return f"{row['package']} {row['version']}"


def update_catalog(
    release: str | None, output: Path | None, progress: Progress, frameworks: Sequence[Framework] = ()
) -> list[str]:
    """Scan what the registries have and the catalogue lacks, and return the names of those files.

    With a `release`, by default TensorFlow's, that is only its wheels and their libraries. With `output`, what is known
    is scanned too, and the rows are written there.
    """
    chosen = list(FRAMEWORKS) if release is None and not frameworks else _in_order(frameworks)
    specifier = "" if release is None else parse_specifier(release, framework=chosen[0])
    own = read_users_scans()
    known = Scans([], []) if output else joined(packaged_scans(), own)
    with storage_errors(), mutex.using_cache(progress):
        found = harvest(chosen, known, specifier, load_settings(), progress)
        if output:
            write_scans(output, found)
        elif found.rows or not specifier:  # a full look dates the catalogue, whatever it finds
            write_scans(users_file(), own, found)
    return [row["file"] for row in found.rows]
