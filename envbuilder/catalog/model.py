"""The catalogue's values: what each build and library holds and needs, and what is known about them besides."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from envbuilder.catalog.rehearsals import Rehearsals
from envbuilder.model.codes import Cause
from envbuilder.model.documents import Json
from envbuilder.model.findings import Severity
from envbuilder.model.kinds import FLAGS, TITLES, Framework, LibraryKind, Platform, Source, System
from envbuilder.model.specifiers import Bound, bound_of, satisfies
from envbuilder.model.stack import PartialStack, Stack
from envbuilder.model.steps import StepStatus
from envbuilder.model.versions import Numbers, numbers, show, variant_of, without_variant

# How a fact is known: read from the binary, or taken from someone's word.
Grade = Literal["scanned", "documented", "reported"]
# Where an environment's CUDA comes from. "wheels": NVIDIA's wheels, beside a build from PyPI. "classic": conda's
# toolkit, beside a build from PyPI. "conda": conda, like the build itself. "own": the build, which holds its CUDA or
# pins each wheel of it. "cpu": nowhere.
RecipeKind = Literal["wheels", "classic", "conda", "own", "cpu"]


class GpuCode(NamedTuple):
    """The GPU code in a binary. Architectures are written "86" or "90a"."""

    sass: tuple[str, ...] = ()  # machine code
    ptx: tuple[str, ...] = ()  # code that the driver compiles at first use
    isa: Numbers = ()  # the version of the PTX language, which the driver must know

    def __str__(self) -> str:
        sass = f"SASS {' '.join(self.sass) or 'none'}"
        return f"{sass}; PTX {' '.join(self.ptx)} (ISA {show(self.isa)})" if self.ptx else sass


class Build(NamedTuple):
    """One binary of a framework. It speaks for each release among its `patches`."""

    framework: Framework
    package: str
    version: str
    source: Source
    platform: Platform
    grade: Grade
    origin: str  # the file and its hash, or the document
    patches: dict[str, list[str]]  # the Pythons of each release of this minor, the oldest release first
    code: GpuCode | None = None  # None in a CPU-only build
    embedded: GpuCode | None = None  # the separately built elementwise kernels
    cuda: Numbers = ()
    cudnn: Numbers = ()
    loads: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    glibc: Numbers = ()
    conda_build: str = ""
    is_installed: bool = False  # it was read from the very files that are judged, whoever made them
    inherits: str = ""  # the patch whose scan gives its code, where only its own metadata was read
    needs_same_cudnn: bool = False  # it refuses a later minor of its cuDNN, which others accept

    def pythons_of(self, version: str) -> list[str]:
        """Return the Pythons of one of the minor's releases. One that is not listed inherits this binary's."""
        return self.patches.get(version, self.patches[self.version])

    @property
    def title(self) -> str:
        """Its framework, as messages spell it."""
        return TITLES[self.framework]

    @property
    def variant(self) -> str:
        """Its part of PyTorch's index, such as cu126; empty for a build from elsewhere."""
        return variant_of(self.version)

    @property
    def option(self) -> str:
        """The option that chooses its minor release, such as `--torch 2.14+cu126`."""
        variant = f"+{self.variant}" if self.variant else ""
        return f"{FLAGS[self.framework]} {show(self.minor)}{variant}"

    @property
    def is_plugin(self) -> bool:
        """Whether it is one of several packages that each give the same release one major of CUDA."""
        return self.package.endswith("-plugin")

    @property
    def minor(self) -> Numbers:
        return numbers(self.version)[:2]

    @property
    def recipe(self) -> RecipeKind:
        if self.source == "conda":
            return "conda"
        if not self.code and not self.cuda:
            return "cpu"
        if self.framework == "torch":
            return "own"
        return "wheels" if self.cuda >= (12,) else "classic"

    @property
    def evidence(self) -> str:
        return f"{self.grade}: {self.origin}"

    def __hash__(self) -> int:
        """Hash only what names it, since `patches` cannot be."""
        return hash((self.package, self.version, self.platform, self.cuda, self.conda_build))

    def __str__(self) -> str:
        title = f"{self.title} {self.version}"
        if self.source == "pypi":
            return title
        number = self.conda_build.partition("_")[2]
        return f"conda-forge's {title} build {number}" if number else f"conda-forge's {title}"


def newest_first(builds: Iterable[Build]) -> list[Build]:
    """Sort builds by release. Within one, PyPI's comes first, and then the newest CUDA."""
    return sorted(builds, key=lambda build: (numbers(build.version), not build.variant, build.cuda), reverse=True)


class Library(NamedTuple):
    """One binary of cuDNN, or of cuBLAS, whose code also stands for the toolkit that it comes with."""

    kind: LibraryKind
    package: str
    version: str
    source: Source | None  # None where no registry has it
    platform: Platform | None
    cuda: Numbers  # the CUDA that it belongs to: (10, 1), or (11,) for any 11
    grade: Grade
    origin: str
    code: GpuCode
    unpacks_fast: bool = False
    glibc: Numbers = ()

    @property
    def release(self) -> Numbers:
        return numbers(self.version)

    @property
    def evidence(self) -> str:
        return f"{self.grade}: {self.origin}"


# What a stack for a CPU target has in place of its toolkit and its cuDNN.
NO_LIBRARY = Library("cublas", "", "", None, None, (), "documented", "", GpuCode())


class Candidate(NamedTuple):
    """A stack that can be installed, with the binaries that it is made of."""

    stack: Stack
    build: Build
    toolkit: Library
    cudnn: Library
    partners: tuple[Build, ...] = ()  # the builds of the stack's other frameworks; `build` is its lead's
    overridden_pins: tuple[str, ...] = ()  # NVIDIA's wheels on which the lead's own pins give way to a partner's

    @property
    def builds(self) -> tuple[Build, ...]:
        return (self.build, *self.partners)


class SidePin(NamedTuple):
    """A bound on another package that some releases need and do not declare."""

    releases: str  # a specifier
    requirement: str
    reason: str
    pythons: str = ""  # a specifier
    source: Source | None = None  # None for both
    is_fatal: bool = False  # without it, the framework cannot be imported

    @property
    def bound(self) -> Bound:
        return bound_of(self.requirement)

    @property
    def is_lower_bound(self) -> bool:
        return self.bound.specifier.startswith(">")


class Pairing(NamedTuple):
    """The versions of a package that work in some stacks, where the package does not declare that itself."""

    package: str
    versions: str | None  # a specifier; None if no version works
    reason: str
    needs: tuple[str, ...] = ()  # requirements that must be installed beside it
    # Specifiers for the stacks that it is about. An empty one holds for all.
    releases: str = ""
    pythons: str = ""
    cuda: str = ""
    cudnn: str = ""

    def is_about(self, stack: PartialStack) -> bool:
        """Return whether it holds for a stack. One that depends on a part that is unknown does not."""
        conditions = [
            (stack.release, self.releases),
            (stack.python[:2], self.pythons),
            (stack.cuda, self.cuda),
            (stack.cudnn, self.cudnn),
        ]
        return all(version and satisfies(show(version), wanted) for version, wanted in conditions if wanted)


class Defect(NamedTuple):
    """A known fault of some releases. It is given as a finding with its own code."""

    code: str
    releases: str  # a specifier
    cause: Cause
    severity: Severity
    message: str
    fix: str
    evidence: str
    platform: Platform | None = None  # None for all
    cudnn: str = ""  # a specifier, if only some cuDNNs show it
    # If only some machines show it:
    capabilities: str = ""  # a specifier
    driver_cuda: str = ""  # a specifier for the CUDA that the driver is made for
    glibc: str = ""  # a specifier
    system: System | None = None
    without: Literal["vmm", "nvml"] | None = None  # what those machines lack
    is_remedied: bool = False  # by envbuilder's activation
    is_installable: bool = True


class Run(NamedTuple):
    """The result of installing a stack and running it on a CPU, which `make matrix` records."""

    status: Literal["passed", "failed"]
    date: str
    detail: str = ""  # why it failed
    driver: str | None = None  # "stub" where the release cannot be imported without a driver
    xla: StepStatus | None = None
    without: dict[str, str] | None = None  # for each side pin, how the release fails without it
    beside: dict[str, str] | None = None  # the version of each companion that was run with it

    def to_json(self) -> Json:
        return {name: value for name, value in self._asdict().items() if value not in (None, "")}


class Readers(NamedTuple):
    """How to read the parts of a section that only choosing a stack needs. Each is read on first use."""

    variants: Callable[[], list[Build]] = list
    runs: Callable[[], Mapping[Stack, Run]] = dict
    pairings: Callable[[], list[Pairing]] = list
    dates: Callable[[], dict[str, str]] = dict
    rehearsals: Callable[[], Rehearsals] = dict


class Section:
    """All that the catalogue knows of one framework. It is no dataclass, since defining one slows every command."""

    def __init__(
        self, *, date: str, main_builds: list[Build], side_pins: list[SidePin], defects: list[Defect], readers: Readers
    ) -> None:
        self.date = date  # of its scans
        self.main_builds = main_builds  # newest first; all but the documented variants
        self.side_pins = side_pins
        self.defects = defects
        self.readers = readers

    def copy_with(
        self,
        *,
        main_builds: list[Build] | None = None,
        defects: list[Defect] | None = None,
        readers: Readers | None = None,
    ) -> "Section":
        """Return a section with these parts in place of its own. It reads the rest anew."""
        return Section(
            date=self.date,
            main_builds=self.main_builds if main_builds is None else main_builds,
            side_pins=self.side_pins,
            defects=self.defects if defects is None else defects,
            readers=self.readers if readers is None else readers,
        )

    @functools.cached_property
    def builds(self) -> list[Build]:
        """Every build, the newest first."""
        variants = self.readers.variants()
        return newest_first([*self.main_builds, *variants]) if variants else self.main_builds

    @functools.cached_property
    def runs(self) -> Mapping[Stack, Run]:
        """The stacks that were installed and run."""
        return self.readers.runs()

    @functools.cached_property
    def rehearsals(self) -> Rehearsals:
        """How each release did over a simulated driver."""
        return self.readers.rehearsals()

    @functools.cached_property
    def pairings(self) -> list[Pairing]:
        """What is known of packages that go with a release or with a CUDA."""
        return self.readers.pairings()

    @functools.cached_property
    def _dates(self) -> dict[str, str]:
        return self.readers.dates()

    @functools.cached_property
    def _by_minor(self) -> dict[tuple[Numbers, Platform], list[Build]]:
        by_minor: dict[tuple[Numbers, Platform], list[Build]] = {}
        for build in self.main_builds:
            by_minor.setdefault((build.minor, build.platform), []).append(build)
        return by_minor

    @functools.cached_property
    def has_variants(self) -> bool:
        """Whether some of its builds are on an index of the framework's own."""
        return any(build.variant for build in self.builds)

    def builds_like(self, version: str, platform: Platform) -> list[Build]:
        """Return a platform's builds of a version's minor, the newest first. Variants count if it names one."""
        place = numbers(version)[:2], platform
        main = self._by_minor.get(place, [])
        if not variant_of(version):
            return list(main)
        return main + [build for build in self.builds if (build.minor, build.platform) == place and build not in main]

    def date_of(self, version: str) -> str:
        """Return the day of a release. One that came after the packaged list counts as of the catalogue's day."""
        return self._dates.get(without_variant(version), self.date)

    def side_pins_of(self, version: str, python: Numbers, source: Source) -> list[SidePin]:
        """Return the side pins of a release. With no `python`, those of every Python."""
        release = show(numbers(version))
        return [
            pin
            for pin in self.side_pins
            if satisfies(release, pin.releases)
            and pin.source in (None, source)
            and (not python or satisfies(show(python), pin.pythons))
        ]

    def run_of(self, stack: Stack | None, platform: Platform) -> Run | None:
        """Return the record of this very stack being installed and run. Only Linux's stacks are."""
        return self.runs.get(stack) if stack and platform == "linux-64" else None


class Catalog:
    """All that the rules know. It is compared by identity, so that look-ups in it can be cached."""

    def __init__(
        self, date: str, libraries: list[Library], newest_python: Numbers, read_section: Callable[[Framework], Section]
    ) -> None:
        self.date = date
        self.libraries = libraries  # newest first
        self.newest_python = newest_python  # chosen when no Python is asked for
        self._read_section = read_section
        self._sections: dict[Framework, Section] = {}

    def of(self, framework: Framework) -> Section:
        """Return a framework's section, which is read on first use."""
        if framework not in self._sections:
            self._sections[framework] = self._read_section(framework)
        return self._sections[framework]

    def with_section(self, framework: Framework, section: Section) -> "Catalog":
        """Return a catalogue that has this section in place of the framework's own."""

        def read_section(asked: Framework) -> Section:
            return section if asked == framework else self.of(asked)

        return Catalog(self.date, self.libraries, self.newest_python, read_section)

    def with_libraries(self, libraries: list[Library]) -> "Catalog":
        """Return a catalogue in which these libraries come before all others."""
        return Catalog(self.date, [*libraries, *self.libraries], self.newest_python, self.of)

    def with_build(self, build: Build) -> "Catalog":
        """Return a catalogue in which this build comes before all others of its framework."""
        section = self.of(build.framework)
        return self.with_section(build.framework, section.copy_with(main_builds=[build, *section.main_builds]))
