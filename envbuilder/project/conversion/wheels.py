"""Bring a file's release and Python to ones that PyPI has wheels for, as the catalogue lists them."""

from envbuilder.catalog.model import Catalog
from envbuilder.frameworks.patches import is_later_patch, last_patch_of
from envbuilder.frameworks.tensorflow.names import TITLE
from envbuilder.model.kinds import Platform
from envbuilder.model.specifiers import pinned_version, satisfies
from envbuilder.model.versions import Numbers, numbers, show
from envbuilder.project.conversion.draft import Draft
from envbuilder.project.conversion.stack import minors_in, releases_as_written
from envbuilder.selection.candidates import OLDEST_PYTHON

Published = dict[str, list[Numbers]]  # for each release, the Pythons that it has wheels for


def published_releases(catalog: Catalog, platform: Platform) -> Published:
    """Return PyPI's releases of the framework, each with the Pythons that envbuilder can install it on."""
    builds = [
        build for build in catalog.of("tensorflow").builds if build.source == "pypi" and build.platform == platform
    ]
    return {
        version: [python for python in map(numbers, pythons) if python >= OLDEST_PYTHON]
        for build in builds
        for version, pythons in build.patches.items()
    }


def later_patch(draft: Draft, catalog: Catalog, platform: Platform) -> Published:
    """Return the draft's exact release with the Pythons that it inherits, if it may be later than the catalogue."""
    version = pinned_version(draft.releases) or ""
    last = last_patch_of(catalog, version, platform, "tensorflow")
    if not (last and is_later_patch(catalog, last, version)):
        return {}
    return {version: published_releases(catalog, platform)[last.version]}


def widen_unpublished_patch(draft: Draft, published: Published) -> None:
    """Let an exact release that PyPI never had, such as 2.16.0, stand for the patches of its minor."""
    version = pinned_version(draft.releases)
    if not version or version in published:
        return
    minor = numbers(version)[:2]
    if any(numbers(release)[:2] == minor for release in published):
        draft.releases = f"=={show(minor)}.*"
        draft.remarks.append(f"PyPI has no {TITLE} {version}, so any patch of {show(minor)} is taken")


def let_python_give_way(draft: Draft, published: Published) -> None:
    """Take the nearest Python that the release has a wheel for, if the file's has none."""
    built = {python for release in published if satisfies(release, draft.releases) for python in published[release]}
    asked = minors_in(draft.pythons)
    if not built or built.intersection(asked):
        return
    nearest = max(built) if asked and asked[0] > max(built) else min(built)
    title = f"{TITLE} {releases_as_written(draft.releases)}".rstrip()
    file_python = draft.pythons.removeprefix("==").removesuffix(".*")
    lack = f"PyPI has no {title} for Python {file_python}" if asked else f"Python {file_python} cannot be installed"
    draft.remarks.append(f"{lack}, so Python gives way: it is {show(nearest)}")
    draft.pythons = f"=={show(nearest)}.*"
