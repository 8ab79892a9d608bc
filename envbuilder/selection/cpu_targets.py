"""The stacks that a CPU target can have, the most like the GPU targets' first."""

import re
from collections.abc import Iterator, Sequence

from envbuilder.catalog.model import NO_LIBRARY, Candidate, Catalog
from envbuilder.frameworks.tensorflow.builds import find_build
from envbuilder.frameworks.tensorflow.cpu_releases import CpuRelease, cpu_releases, minors_between, nearest_minors
from envbuilder.frameworks.tensorflow.names import TITLE
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import Platform
from envbuilder.model.specifiers import pinned_version, satisfies
from envbuilder.model.stack import PartialStack, Stack
from envbuilder.model.versions import Numbers, age_of, numbers, show
from envbuilder.selection.constraints import Constraints


def cpu_candidates(platform: Platform, model: Stack, wanted: Constraints, catalog: Catalog) -> list[Candidate]:
    """Return a stack for each release that meets the constraints, with the Python that is closest to the model's."""

    def distance(release: CpuRelease) -> tuple[tuple[int, int], bool, bool, Numbers]:
        is_other_patch = release.version != model.tensorflow
        lacks_python = model.python not in release.pythons
        return minors_between(release.release, model.release), is_other_patch, lacks_python, age_of(release.release)

    candidates: list[Candidate] = []
    for release in sorted(_with_later_patch(cpu_releases(platform), model, catalog), key=distance):
        pythons = [python for python in release.pythons if wanted.allows_python(python)]
        if pythons and _is_wanted(release, wanted, catalog):
            python = min(pythons, key=lambda each: (abs(each[1] - model.python[1]), each))
            candidates += _candidate(release, wanted.python or python, platform, catalog)
    return candidates


def _with_later_patch(known: list[CpuRelease], model: Stack, catalog: Catalog) -> list[CpuRelease]:
    """Add the model's patch if it came out after the catalogue, on the trust that it is built like the last one."""
    if any(
        model.tensorflow in build.patches for build in catalog.of("tensorflow").builds if build.source == model.source
    ):
        return known
    same_minor = [each for each in known if each.release[:2] == model.release[:2]]
    return [*known, *(each._replace(version=model.tensorflow) for each in same_minor[-1:])]


def _is_wanted(release: CpuRelease, wanted: Constraints, catalog: Catalog) -> bool:
    is_in_range = not wanted.releases or satisfies(release.version, wanted.releases)
    return is_in_range and (not wanted.as_of or catalog.of("tensorflow").date_of(release.version) <= wanted.as_of)


def _candidate(release: CpuRelease, python: Numbers, platform: Platform, catalog: Catalog) -> Iterator[Candidate]:
    """Yield the stack, whose needs are taken to be those of the scanned build for Linux, if there is one."""
    if scanned := find_build(catalog, PartialStack(release.version, source="pypi"), "linux-64"):
        build = scanned._replace(
            package=release.package,
            platform=platform,
            grade="documented",
            origin="the wheels' names on PyPI",
            code=None,
            embedded=None,
            cuda=(),
            cudnn=(),
            loads=(),
        )
        yield Candidate(Stack(release.version, python, (), (), "pypi"), build, NO_LIBRARY, NO_LIBRARY)


def lacks_release(platform: Platform, wanted: Constraints, catalog: Catalog) -> bool:
    """Return whether a platform has no release within the constraints. A patch that it does not know may exist."""
    pinned = pinned_version(wanted.releases)
    pinned_minor = numbers(pinned)[:2] if pinned else None
    for release in cpu_releases(platform):
        may_serve = _is_wanted(release, wanted, catalog) or release.release[:2] == pinned_minor
        if may_serve and any(map(wanted.allows_python, release.pythons)):
            return False
    return True


def no_cpu_release(names: Sequence[str], platform: Platform, wanted: Constraints) -> Finding:
    """Return the error for targets whose platform has no release within the constraints."""
    in_range = [
        each for each in cpu_releases(platform) if not wanted.releases or satisfies(each.version, wanted.releases)
    ]
    asked = f"{TITLE}{wanted.releases}"
    if not in_range:
        first_bound = re.findall(r"\d+(?:\.\d+)*", wanted.releases)[0]
        fix = f"the nearest that it has are {nearest_minors(platform, first_bound)}"
    elif wanted.python or wanted.pythons:
        asked += f" with Python {show(wanted.python) if wanted.python else wanted.pythons}"
        pythons = sorted({python for each in in_range for python in each.pythons})
        fix = f"there it is built for Python {', '.join(map(show, pythons))}"
    else:
        asked += f" as of {wanted.as_of}"
        fix = f"its first release there was {in_range[0].version}"
    fix += "; allow one of those, or give that target an environment of its own"
    return finding("no-such-release", "error", f"{', '.join(names)}: PyPI has no {asked} for {platform}", fix)


def stack_differences(own: Stack, model: Stack, wanted: Constraints) -> list[str]:
    """Name each way in which a CPU target's stack is not the model's, or not the build that was asked for."""
    differences = []
    if own.tensorflow != model.tensorflow:
        differences.append(f"{own.title} in place of {model.tensorflow}")
    if own.python != model.python:
        differences.append(f"Python {show(own.python)} in place of {show(model.python)}")
    if "conda" in (model.source, wanted.source):
        differences.append("PyPI's build in place of conda-forge's")
    return differences


def differences_finding(names: Sequence[str], own: Stack, model: Stack, differences: Sequence[str]) -> list[Finding]:
    """Return the finding that lists the differences, if there are any. Another minor release is worth a warning."""
    if not differences:
        return []
    others = "the rest of the project has" if model.is_cpu_only else "the GPU targets have"
    message = f"{', '.join(names)} cannot have just what {others}: {'; '.join(differences)}"
    is_same_minor = own.release[:2] == model.release[:2]
    fix = (
        "none needed"
        if is_same_minor
        else "pin a release that every target has with --tf, if the code must be the same"
    )
    return [finding("cpu-target-differs", "note" if is_same_minor else "warning", message, fix)]
