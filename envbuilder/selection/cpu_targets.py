"""The stacks that a CPU target can have, the most like the GPU targets' first."""

import re
from collections.abc import Sequence

from envbuilder.catalog.model import NO_LIBRARY, Build, Candidate, Catalog
from envbuilder.frameworks.builds import find_build
from envbuilder.frameworks.cpu_releases import CpuRelease, cpu_releases, minors_between, nearest_minors
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import FLAGS, TITLES, Framework, Platform
from envbuilder.model.specifiers import pinned_version, satisfies
from envbuilder.model.stack import PartialStack, Stack
from envbuilder.model.versions import Numbers, age_of, numbers, show, without_variant
from envbuilder.selection.constraints import Constraints


def cpu_candidates(platform: Platform, model: Stack, wanted: Constraints, catalog: Catalog) -> list[Candidate]:
    """Return a stack for each wanted release of the lead, with the Python and the partners closest to the model's."""
    lead, *partners = wanted.frameworks_on(platform)
    of_partners = {each: _nearest_first(each, platform, model, wanted, catalog) for each in partners}
    candidates = []
    for release in _nearest_first(lead, platform, model, wanted, catalog):
        pythons = [python for python in release.pythons if wanted.allows_python(python)]
        for releases in of_partners.values():
            pythons = [python for python in pythons if any(python in each.pythons for each in releases)]
        if not pythons:
            continue
        python = min(pythons, key=lambda each: (abs(each[1] - model.python[1]), each))
        chosen = {lead: release}
        for framework, releases in of_partners.items():
            chosen[framework] = next(each for each in releases if python in each.pythons)
        builds = [_build_for_cpus(framework, each, platform, catalog) for framework, each in chosen.items()]
        versions = {framework: each.version for framework, each in chosen.items()}
        stack = Stack.of(versions, wanted.python or python, (), ())
        candidates.append(Candidate(stack, builds[0], NO_LIBRARY, NO_LIBRARY, tuple(builds[1:])))
    return candidates


def _nearest_first(
    framework: Framework, platform: Platform, model: Stack, wanted: Constraints, catalog: Catalog
) -> list[CpuRelease]:
    """Return a framework's wanted releases of which the catalogue knows the needs, the most like the model's first."""
    known = cpu_releases(framework, platform)
    version = without_variant(model.versions.get(framework, known[-1].version))

    def distance(release: CpuRelease) -> tuple[tuple[int, int], bool, bool, Numbers]:
        lacks_python = model.python not in release.pythons
        minors = minors_between(release.release, numbers(version))
        return minors, release.version != version, lacks_python, age_of(release.release)

    source = model.source if framework == model.lead else "pypi"
    builds = catalog.of(framework).builds
    if not any(version in build.patches for build in builds if build.source == source):
        # The model's patch came out after the catalogue. It is trusted to be built like the last one.
        same_minor = [each for each in known if each.release[:2] == numbers(version)[:2]]
        known = [*known, *(each._replace(version=version) for each in same_minor[-1:])]
    usable = [each for each in known if _scanned_twin(framework, each, catalog)]
    return sorted((each for each in usable if _is_wanted(framework, each, platform, wanted, catalog)), key=distance)


def releases_without_variants(framework: Framework, platform: Platform, wanted: Constraints) -> str:
    """Return the specifier for a framework on a CPU target, which has none of its variants."""
    return re.sub(r"\+[\w.]+", "", wanted.wish_for(framework, platform).releases)


def _is_wanted(
    framework: Framework, release: CpuRelease, platform: Platform, wanted: Constraints, catalog: Catalog
) -> bool:
    releases = releases_without_variants(framework, platform, wanted)
    is_in_range = not releases or satisfies(release.version, releases)
    return is_in_range and (not wanted.as_of or catalog.of(framework).date_of(release.version) <= wanted.as_of)


def _scanned_twin(framework: Framework, release: CpuRelease, catalog: Catalog) -> Build | None:
    return find_build(catalog, PartialStack.of(framework, release.version)._replace(source="pypi"), "linux-64")


def _build_for_cpus(framework: Framework, release: CpuRelease, platform: Platform, catalog: Catalog) -> Build:
    """Return a release's build, whose needs are taken to be those of the scanned one for Linux."""
    scanned = _scanned_twin(framework, release, catalog)
    assert scanned, "only such releases are candidates"
    return scanned._replace(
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


def lacks_release(platform: Platform, wanted: Constraints, catalog: Catalog) -> Framework | None:
    """Return a framework of which a platform has no release within the constraints. An unknown patch may exist."""
    for framework in wanted.frameworks_on(platform):
        pinned = pinned_version(releases_without_variants(framework, platform, wanted))
        pinned_minor = numbers(pinned)[:2] if pinned else None
        may_serve = [
            release
            for release in cpu_releases(framework, platform)
            if _is_wanted(framework, release, platform, wanted, catalog) or release.release[:2] == pinned_minor
        ]
        if not any(wanted.allows_python(python) for release in may_serve for python in release.pythons):
            return framework
    return None


def no_cpu_release(names: Sequence[str], platform: Platform, wanted: Constraints, catalog: Catalog) -> Finding:
    """Return the error for targets whose platform has no release within the constraints."""
    frameworks = wanted.frameworks_on(platform)
    framework = lacks_release(platform, wanted, catalog) or frameworks[-1]
    releases = releases_without_variants(framework, platform, wanted)
    in_range = [each for each in cpu_releases(framework, platform) if not releases or satisfies(each.version, releases)]
    asked = f"{TITLES[framework]}{releases}"
    if not in_range:
        first_bound = re.findall(r"\d+(?:\.\d+)*", releases)[0]
        fix = f"the nearest that it has are {nearest_minors(framework, platform, first_bound)}"
    elif wanted.python or wanted.pythons or not wanted.as_of:
        python = show(wanted.python) if wanted.python else wanted.pythons
        asked += f" with Python {python}" if python else " with a Python of the other frameworks"
        pythons = sorted({python for each in in_range for python in each.pythons})
        fix = f"there it is built for Python {', '.join(map(show, pythons))}"
    else:
        asked += f" as of {wanted.as_of}"
        fix = f"its first release there was {in_range[0].version}"
    fix += "; allow one of those, or give that target an environment of its own"
    return finding("no-such-release", "error", f"{', '.join(names)}: PyPI has no {asked} for {platform}", fix)


def stack_differences(own: Stack, model: Stack, wanted: Constraints) -> list[str]:
    """Name each way in which a CPU target's stack is not the model's, or not the build that was asked for."""
    differences = [
        f"{TITLES[framework]} {version} in place of {model.versions[framework]}"
        for framework, version in own.versions.items()
        if version != without_variant(model.versions.get(framework, version))
    ]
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
        else f"pin a release that every target has with {FLAGS[own.lead]}, if the code must be the same"
    )
    return [finding("cpu-target-differs", "note" if is_same_minor else "warning", message, fix)]
