"""Rules on whether the parts of a stack agree with its framework, whichever that is."""

import re
from collections.abc import Iterator

from envbuilder.catalog.model import Build
from envbuilder.frameworks.builds import own_bounds
from envbuilder.frameworks.case import Case
from envbuilder.frameworks.cuda_sets import accepts_cudnn
from envbuilder.frameworks.names import framework_of
from envbuilder.frameworks.patches import inherited_from, last_patch_of, update_command
from envbuilder.frameworks.tensorflow.names import FRAGILE_DEPENDENCIES
from envbuilder.machine import drivers
from envbuilder.model.channels import Channel
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import nearest_with_gpus
from envbuilder.model.specifiers import satisfies
from envbuilder.model.versions import numbers, show, without_variant

_CHANNEL_WORDS: dict[Channel | None, str] = {
    "other": " from another channel than conda-forge",
    "unknown": " from a channel that may not be conda-forge",
}


def cudnn_version(case: Case) -> Iterator[Finding]:
    """Find a cuDNN that the build refuses."""
    build, cudnn = case.gpu_build, case.stack.cudnn
    if not (build and build.cudnn and cudnn) or accepts_cudnn(build, cudnn):
        return
    wanted = show(build.cudnn[:2])
    if not build.needs_same_cudnn:
        wanted += f" or a later {build.cudnn[0]}.x"
    message = f"{case.name} needs cuDNN {wanted}, not {show(cudnn)}"
    fix = f"install cuDNN {wanted} for CUDA {show(build.cuda)}, or let `envbuilder create` bring its own"
    yield finding("cudnn-version-rejected", case.build_severity, message, fix, build.evidence)


def python_version(case: Case) -> Iterator[Finding]:
    """Find a Python that the release was not built for."""
    build, python = case.build, case.stack.python[:2]
    if not build or len(python) < 2 or case.is_borrowed:
        return
    of_any_patch = sorted({each for pythons in build.patches.values() for each in pythons}, key=numbers)
    is_later_patch = inherited_from(case.catalog, case.stack, build.platform) is not None
    known = build.patches.get(build.version if is_later_patch else case.stack.version, of_any_patch)
    if known and show(python) not in known:
        # A channel may hold more builds than were listed, and a nightly or a later patch more than its release.
        is_sure = (
            build.source == "pypi"
            and not is_later_patch
            and not re.search(r"[a-z]", without_variant(case.stack.version))
        )
        message = f"{case.name} has no build for Python {show(python)}, only for {', '.join(known)}"
        fix = f"use Python {known[-1]}"
        yield finding("python-unsupported", "error" if is_sure else "warning", message, fix, build.evidence)


def dependency_versions(case: Case) -> Iterator[Finding]:
    """Find installed packages that are outside the release's own requirements, or outside its side pins."""
    build, stack = case.build, case.stack
    installed = dict(stack.packages)
    if not (build and installed):
        return
    own = {} if case.is_borrowed else own_bounds(build, stack.version, stack.python)
    for name in FRAGILE_DEPENDENCIES:
        if name in own and name in installed and not satisfies(installed[name], own[name]):
            requirement = name + own[name]
            message = f"{case.name} requires {requirement}, and {installed.pop(name)} is installed"
            yield finding("dependency-out-of-range", "error", message, f'pip install "{requirement}"', build.evidence)
    for pin in case.section.side_pins_of(case.version, stack.python, build.source):
        version = installed.get(pin.bound.name)
        if version is not None and not satisfies(version, pin.bound.specifier):
            message = f"{case.name} needs {pin.requirement} ({pin.reason}), and {version} is installed"
            severity = case.build_severity if pin.is_fatal else "note"
            yield finding("dependency-out-of-range", severity, message, f'pip install "{pin.requirement}"')


def companion_versions(case: Case) -> Iterator[Finding]:
    """Find an installed part of the framework that was built for another release of it."""
    installed = dict(case.stack.packages)
    if not installed or case.is_borrowed:
        return
    stack = case.stack.with_versions({case.stack.lead: case.version})
    for pairing in case.section.pairings:
        version = installed.get(pairing.package)
        is_own_part = framework_of(pairing.package) == stack.lead
        if not (version and is_own_part and pairing.versions and pairing.is_about(stack)):
            continue
        if not satisfies(version, pairing.versions):
            requirement = pairing.package + pairing.versions
            message = f"{case.name} goes with {requirement}, and {version} is installed: {pairing.reason}"
            yield finding("dependency-out-of-range", "error", message, f'pip install "{requirement}"')


def unknown_parts(case: Case) -> Iterator[Finding]:
    """Find what the catalogue does not know, so that it is never called ok."""
    stack = case.stack
    if stack.version and (of_release := _unscanned_release(case)):
        yield of_release
    unknown = []
    if stack.cuda and not drivers.knows_cuda(stack.cuda):
        unknown.append(f"CUDA {show(stack.cuda)}")
    is_cudnn_judged_by_build = len(stack.cudnn) == 1 and case.gpu_build is not None
    if stack.cudnn and not case.cudnn and not is_cudnn_judged_by_build:
        unknown.append(f"cuDNN {show(stack.cudnn)}")
    unknown += [f"the compute capability of {gpu.name}" for gpu in case.machine.gpus if not gpu.capability]
    for what in unknown:
        yield _not_in_catalog(case, what, "`envbuilder catalog update` scans new releases")


def _unscanned_release(case: Case) -> Finding | None:
    """Say whose facts stand in for those of the stack's release, or that there are none; None if it has its own."""
    stack, build = case.stack, case.build
    if build and not case.is_borrowed:
        if without_variant(stack.version) in (without_variant(build.version), show(build.minor)):
            return _unscanned_code(case, build)
        if stack.version in build.patches:
            message = f"{case.name} was not scanned itself; it inherits the facts of {build.version}"
            return finding("patch-inherits", "note", message, f"prefer {build.version}", build.evidence)
        if inherited_from(case.catalog, stack, build.platform):
            message = f"{case.name} is later than the catalogue; it inherits the facts and Pythons of {build.version}"
            scanning = update_command(build.version, build.framework)
            fix = f"none needed: once installed, its files are scanned; {scanning} does that now"
            return finding("patch-inherits", "note", message, fix, build.evidence)
    return _not_in_catalog(case, _unknown_release(case), _way_to_know(case))


def _unscanned_code(case: Case, build: Build) -> Finding | None:
    """Say so if a build's GPU code is known only from another patch, or from its makers' word."""
    if build.inherits:
        message = f"{case.name} was not scanned itself; it inherits the GPU code of {build.inherits}"
        return finding("patch-inherits", "note", message, f"prefer {build.inherits}", build.evidence)
    if build.variant and not build.is_installed:
        message = f"{case.name} was not scanned; what it holds is taken from {build.title}'s documents"
        return finding("build-documented", "note", message, "none needed: `envbuilder verify` tries it", build.evidence)
    return None


def _unknown_release(case: Case) -> str:
    """Name a release that the catalogue does not describe, and the build as which it is judged."""
    stack, build = case.stack, case.build
    whose = {"custom": "a custom build of ", "conda": "conda's build of "}.get(stack.source or "", "")
    where = _CHANNEL_WORDS.get(stack.channel, "")
    if not build:
        return whose + case.name + where
    maker = "PyPI" if build.source == "pypi" else "conda-forge"
    return f"{whose}{case.name}{where} (judged as {maker}'s {build.version})"


def _way_to_know(case: Case) -> str:
    """Return the fix for a release that the catalogue does not describe."""
    stack = case.stack
    if stack.source == "custom" or stack.channel in _CHANNEL_WORDS:
        return "`envbuilder doctor` in the environment judges it by its own files"
    last = last_patch_of(case.catalog, stack.version, nearest_with_gpus(case.machine.platform), stack.lead)
    may_be_new = len(stack.release) > 1 and (not last or stack.release > numbers(last.version))
    if stack.source != "conda" and may_be_new:
        return f"if it is a new release, {update_command(stack.version, stack.lead)} scans it"
    return "`envbuilder catalog update` scans new releases"


def _not_in_catalog(case: Case, what: str, fix: str) -> Finding:
    return finding("not-in-catalog", "warning", f"the catalogue of {case.catalog.date} does not know {what}", fix)
