"""Bring a file's releases and Python to ones that PyPI has wheels for, as the catalogue lists them."""

import shlex

from envbuilder.catalog.model import Catalog
from envbuilder.frameworks.jax import in_projects as of_jax
from envbuilder.frameworks.patches import is_later_patch, last_patch_of
from envbuilder.model.kinds import DEFAULT_FRAMEWORK, FLAGS, TITLES, Framework, Platform
from envbuilder.model.specifiers import overlap, pinned_version, satisfies
from envbuilder.model.versions import Numbers, numbers, show, without_variant
from envbuilder.project.conversion.draft import Draft
from envbuilder.project.conversion.stack import as_on_cpu, minors_in, releases_as_written
from envbuilder.selection.candidates import OLDEST_PYTHON

Releases = dict[str, list[Numbers]]  # for each release of a framework, the Pythons that it has wheels for
Published = dict[Framework, Releases]


def published_releases(catalog: Catalog, framework: Framework, platform: Platform) -> Releases:
    """Return a framework's releases on PyPI or its own index, each with the Pythons that it can be installed on."""
    builds = [build for build in catalog.of(framework).builds if build.source == "pypi" and build.platform == platform]
    return {
        without_variant(version): [python for python in map(numbers, pythons) if python >= OLDEST_PYTHON]
        for build in sorted(builds, key=lambda build: not build.variant)
        for version, pythons in build.patches.items()
    }


def later_patch(draft: Draft, framework: Framework, catalog: Catalog, platform: Platform) -> Releases:
    """Return a framework's exact release with the Pythons that it inherits, if it may be later than the catalogue."""
    version = pinned_version(draft.releases[framework]) or ""
    last = last_patch_of(catalog, version, platform, framework)
    if not (last and is_later_patch(catalog, last, version)):
        return {}
    return {version: published_releases(catalog, framework, platform)[last.version]}


def remark_on_too_old(draft: Draft, published: Published) -> None:
    """Name each framework of which the draft allows only releases before all that can be built, with the way out.

    The oldest that can be built seldom shares a CUDA with another framework, so beside one the way out is the CPU.
    """
    oldest = {framework: min(releases, key=numbers) for framework, releases in published.items() if releases}
    too_old = [each for each in oldest if not overlap(draft.releases[each], f">={oldest[each]}")]
    for_the_gpu = next((each for each in draft.in_stack if each not in too_old), None) or next(iter(too_old), None)
    for framework in too_old:
        releases = draft.releases[framework]
        if framework in (DEFAULT_FRAMEWORK, for_the_gpu):
            option, effect = oldest[framework], "take that one"
        else:
            for_cpus = of_jax.nearest_for_cpus(releases) if framework == "jax" else releases
            option = shlex.quote(as_on_cpu(releases_as_written(for_cpus)))
            effect = "keep it, on the CPU" if for_cpus == releases else "take the next that PyPI has, on the CPU"
        draft.remarks.append(
            f"{title_of(framework, releases)} is older than the first build for GPUs that envbuilder can install, "
            f"so it will not lock; import again with `{FLAGS[framework]} {option}` to {effect}"
        )


def widen_unpublished_patch(draft: Draft, framework: Framework, published: Releases) -> None:
    """Let an exact release that PyPI never had, such as TensorFlow 2.16.0, stand for the patches of its minor.

    One that is older than all that are listed may well exist.
    """
    version = pinned_version(draft.releases[framework])
    if not version or version in published or all(numbers(version) < numbers(release) for release in published):
        return
    minor = numbers(version)[:2]
    if any(numbers(release)[:2] == minor for release in published):
        draft.releases[framework] = f"=={show(minor)}.*"
        draft.remarks.append(f"PyPI has no {TITLES[framework]} {version}, so any patch of {show(minor)} is taken")


def let_python_give_way(draft: Draft, published: Published) -> None:
    """Take the nearest Python that all the frameworks have wheels for, if the file's is none of those."""
    of_each = {framework: _pythons_of(published[framework], releases) for framework, releases in draft.in_stack.items()}
    known = [pythons for pythons in of_each.values() if pythons]
    built = set.intersection(*known) if known else set()
    asked = minors_in(draft.pythons)
    if not built or built.intersection(asked):
        return
    nearest = max(built) if asked and asked[0] > max(built) else min(built)
    lacking = [framework for framework, pythons in of_each.items() if pythons and pythons.isdisjoint(asked)]
    title = " with ".join(title_of(framework, draft.releases[framework]) for framework in lacking or of_each)
    file_python = draft.pythons.removeprefix("==").removesuffix(".*")
    lack = f"PyPI has no {title} for Python {file_python}" if asked else f"Python {file_python} cannot be installed"
    draft.remarks.append(f"{lack}, so Python gives way: it is {show(nearest)}")
    draft.pythons = f"=={show(nearest)}.*"


def title_of(framework: Framework, releases: str) -> str:
    return f"{TITLES[framework]} {releases_as_written(releases)}".rstrip()


def _pythons_of(published: Releases, releases: str) -> set[Numbers]:
    return {python for release, pythons in published.items() if satisfies(release, releases) for python in pythons}
