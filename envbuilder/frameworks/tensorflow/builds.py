"""Find the catalogue's build for a stack, and say what a build asks of other Python packages."""

import functools
import re
from collections.abc import Collection, Mapping

from envbuilder.catalog.model import Build, Catalog, SidePin
from envbuilder.cuda.packages import is_nvidia_wheel
from envbuilder.frameworks.tensorflow import names
from envbuilder.model.kinds import Platform, Source
from envbuilder.model.package_names import pypi_name
from envbuilder.model.specifiers import both, bounds_on, declared_by, implies
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import Numbers, numbers, show

_CUDA_IN_BUILD_STRING = r"cuda\d+"


def find_build(catalog: Catalog, stack: PartialStack, platform: Platform) -> Build | None:
    """Return the build that speaks for the stack's minor. A conda build that is not known is judged as PyPI's."""
    if not stack.tensorflow or stack.source == "custom":
        return None
    return _find_build(catalog, stack.tensorflow, stack.source, stack.cuda, platform)


@functools.lru_cache(maxsize=4096)
def _find_build(
    catalog: Catalog, version: str, source: Source | None, cuda: Numbers, platform: Platform
) -> Build | None:
    minor = numbers(version)[:2]
    same_minor = [
        build for build in catalog.of(names.FRAMEWORK).builds if build.minor == minor and build.platform == platform
    ]
    if installed := next((build for build in same_minor if build.is_installed), None):
        return installed
    same_minor.sort(key=lambda build: version not in build.patches)
    if source == "conda":
        for build in same_minor:
            if build.source == "conda" and _runs_on_cuda(build, cuda):
                return build
    return next((build for build in same_minor if build.source == "pypi"), None)


def _runs_on_cuda(build: Build, cuda: Numbers) -> bool:
    """Return whether a build is for this CUDA or an earlier one of its major. Unknown parts are taken to fit."""
    return not cuda or (build.cuda[:1] == cuda[:1] and build.cuda[: len(cuda)] <= cuda)


def is_same_conda_build(build: Build, stack: PartialStack) -> bool:
    """Return whether it is certain that a stack's conda package is the one that a build describes."""
    if build.is_installed:
        return True
    if build.source != "conda" or not stack.is_from_conda_forge:
        return False
    stated, described = (re.match(_CUDA_IN_BUILD_STRING, text) for text in (stack.conda_build, build.conda_build))
    is_for_other_cuda = stated and described and stated[0] != described[0]
    return stack.tensorflow in (*build.patches, show(build.minor)) and not is_for_other_cuda


def last_release_on_windows(catalog: Catalog) -> Numbers:
    """Return the last minor whose build for native Windows holds GPU code."""
    return max(build.minor for build in catalog.of(names.FRAMEWORK).builds if build.platform == "win-64" and build.code)


def declared_bounds(build: Build, python: Numbers = ()) -> dict[str, str]:
    """Return what a wheel, with its CUDA extra, asks of each dependency on its own system and on `python`."""
    return _declared_bounds(build.requires, build.platform, python)


@functools.lru_cache(maxsize=1024)
def _declared_bounds(requires: tuple[str, ...], platform: Platform, python: Numbers) -> dict[str, str]:
    return bounds_on(declared_by(requires), platform, python, extra=names.CUDA_EXTRA)


def dependency_names(build: Build) -> set[str]:
    """Return the Python packages that a build brings on any Python."""
    if build.source == "conda":
        return {pypi_name(spec.partition(" ")[0]) for spec in build.requires} | set(names.JUDGED_DEPENDENCIES)
    return {bound.name for bound in declared_by(build.requires)}


def own_bounds(build: Build, version: str, python: Numbers) -> dict[str, str]:
    """Return what a release itself asks of other packages. That is known only of the very wheel that was scanned."""
    is_scanned_wheel = build.source == "pypi" and build.version == version
    return declared_bounds(build, python) if is_scanned_wheel else {}


def needed_side_pins(
    catalog: Catalog, build: Build, version: str, python: Numbers, besides: Mapping[str, str] | None = None
) -> list[SidePin]:
    """Return the side pins that the release's own requirements, and the bounds in `besides`, do not imply."""
    own, others = own_bounds(build, version, python), besides or {}
    needed = []
    for pin in catalog.of(names.FRAMEWORK).side_pins_of(version, python, build.source):
        already = both(own.get(pin.bound.name), others.get(pin.bound.name))
        if not implies(already, pin.bound.specifier):
            needed.append(pin)
    return needed


def package_bounds(
    catalog: Catalog, build: Build, version: str, python: Numbers, without: Collection[str] = ()
) -> dict[str, str]:
    """Return what a release and its side pins, but for those in `without`, ask of packages other than NVIDIA's."""
    bounds = dict(own_bounds(build, version, python))
    for pin in needed_side_pins(catalog, build, version, python):
        if pin.requirement not in without:
            bounds[pin.bound.name] = both(bounds.get(pin.bound.name), pin.bound.specifier)
    return {name: specifier for name, specifier in bounds.items() if specifier and not is_nvidia_wheel(name)}
