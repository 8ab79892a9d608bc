"""The releases that meet the user's constraints, and the stacks that can be made of each."""

from collections.abc import Iterator
from typing import NamedTuple

from envbuilder.catalog.model import Build, Candidate, Catalog
from envbuilder.frameworks.tensorflow.builds import package_bounds
from envbuilder.frameworks.tensorflow.cuda_choices import cuda_sets
from envbuilder.frameworks.tensorflow.patches import later_patch_named
from envbuilder.model.kinds import Platform
from envbuilder.model.specifiers import bounds_on, overlap, satisfies
from envbuilder.model.stack import PartialStack, Stack
from envbuilder.model.versions import Numbers, numbers
from envbuilder.selection.companions import crossed_limits
from envbuilder.selection.constraints import Constraints

OLDEST_PYTHON = (3, 6)  # the probe's and uv's


class Release(NamedTuple):
    """A build with its patch and its Python chosen, and its CUDA still open."""

    build: Build
    version: str
    python: Numbers

    def as_partial(self) -> PartialStack:
        """Return what the rules can already judge of it."""
        cuda = self.build.cuda if self.build.source == "conda" else ()  # tells conda's variants apart
        return PartialStack(self.version, self.python, cuda, source=self.build.source, is_activated=True)


class Conflict(NamedTuple):
    """A package of which the user asks one range and the release another."""

    name: str
    asked: str
    needed: str


def matching_releases(catalog: Catalog, wanted: Constraints, platform: Platform) -> list[Release]:
    """Return a release of each build that meets the constraints: PyPI's first, and the newest first."""
    found = []
    for build in _matching_builds(catalog, wanted, platform):
        if version := _newest_patch(catalog, build, wanted):
            found.append(Release(build, version, wanted.python or _best_python(catalog, build, version, wanted)))
    return sorted(found, key=lambda release: release.build.source != "pypi")


def every_release(catalog: Catalog, wanted: Constraints, platform: Platform) -> Iterator[Release]:
    """Yield each patch that meets the constraints, once with each Python that it can have."""
    for build in _matching_builds(catalog, wanted, platform):
        for version in _wanted_patches(catalog, build, wanted):
            pythons = [python for python in map(numbers, build.pythons_of(version)) if wanted.allows_python(python)]
            for python in _established(pythons, catalog):
                yield Release(build, version, wanted.python or python)


def _matching_builds(catalog: Catalog, wanted: Constraints, platform: Platform) -> list[Build]:
    return [
        build
        for build in catalog.of("tensorflow").builds
        if build.platform == platform and wanted.source in (None, build.source)
    ]


def _wanted_patches(catalog: Catalog, build: Build, wanted: Constraints) -> list[str]:
    """Return the patches that meet the specifier and the date, the newest first."""
    patches = [each for each in reversed(build.patches) if not wanted.releases or satisfies(each, wanted.releases)]
    if later := later_patch_named(catalog, build, wanted.releases):
        patches.insert(0, later)
    return [each for each in patches if not wanted.as_of or catalog.of("tensorflow").date_of(each) <= wanted.as_of]


def _established(pythons: list[Numbers], catalog: Catalog) -> list[Numbers]:
    """Return the Pythons that most packages are built for, the newest first; or else the oldest of the others."""
    return sorted((python for python in pythons if python <= catalog.newest_python), reverse=True) or pythons[:1]


def _newest_patch(catalog: Catalog, build: Build, wanted: Constraints) -> str | None:
    """Return the newest patch that is wanted; if possible, one that is built for the Python that is wanted."""
    patches = _wanted_patches(catalog, build, wanted)
    if wanted.python or wanted.pythons:
        patches.sort(key=lambda patch: not any(map(wanted.allows_python, map(numbers, build.pythons_of(patch)))))
    return patches[0] if patches else None


def _best_python(catalog: Catalog, build: Build, version: str, wanted: Constraints) -> Numbers:
    """Return the newest Python of a release on which the user's packages do not conflict with it."""
    pythons = [numbers(python) for python in build.pythons_of(version)] or [catalog.newest_python]
    usable = _established(list(filter(wanted.allows_python, pythons)) or pythons, catalog)
    # A release may ask more of a package on a later Python, as some do of NumPy on 3.12; a companion may fail there.
    for python in usable:
        release = Release(build, version, python)
        crossed = crossed_limits(wanted.packages, release.as_partial(), build.platform, catalog)
        if not conflicts(catalog, release, wanted) and not any(limit.is_binding for limit in crossed):
            return python
    return usable[0]


def conflicts(catalog: Catalog, release: Release, wanted: Constraints) -> list[Conflict]:
    """Return each package of the user's that the release cannot be imported with."""
    asked = bounds_on(wanted.packages, release.build.platform, release.python)
    if not asked:
        return []
    side_pins = catalog.of("tensorflow").side_pins_of(release.version, release.python, release.build.source)
    advisory = {pin.requirement for pin in side_pins if not pin.is_fatal}
    needed = package_bounds(catalog, release.build, release.version, release.python, without=advisory)
    shared = [Conflict(name, asked[name], needed[name]) for name in asked if name in needed]
    return [each for each in shared if not overlap(each.asked, each.needed)]


def candidates_of(catalog: Catalog, release: Release, every: bool = False) -> list[Candidate]:
    """Return the stacks of a release, the best first. Of those with the same GPU code only one, unless `every`."""
    build = release.build
    return [
        Candidate(
            Stack(release.version, release.python, toolkit.cuda, cudnn.release, build.source), build, toolkit, cudnn
        )
        for toolkit, cudnn in cuda_sets(catalog, build, every)
    ]
