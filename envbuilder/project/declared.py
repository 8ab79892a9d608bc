"""The stack that an environment.yml or a requirements.txt would install today: the newest release in each range."""

from __future__ import annotations

import re
from pathlib import Path

from envbuilder.catalog.model import Build, Catalog
from envbuilder.frameworks.tensorflow.builds import find_build, needed_side_pins
from envbuilder.frameworks.tensorflow.cuda_choices import allowed_wheels
from envbuilder.frameworks.tensorflow.identify import identify
from envbuilder.frameworks.tensorflow.names import CUDA_EXTRA, GPU_PACKAGE, is_tensorflow
from envbuilder.frameworks.tensorflow.releases import LAST_UNDER_GPU_NAME
from envbuilder.model.errors import InputError
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import Manager, Platform
from envbuilder.model.requirements import UserRequirement, with_wheel_version
from envbuilder.model.specifiers import (
    both,
    bounds_on,
    holds,
    overlap,
    pinned_series,
    pinned_version,
    satisfies,
)
from envbuilder.model.stack import ListedPackage, PartialStack
from envbuilder.model.versions import Numbers, numbers, show
from envbuilder.project.foreign import ImportedRequirements, read_foreign
from envbuilder.project.stack_packages import is_stack_package
from envbuilder.selection.candidates import OLDEST_PYTHON


def declared_stack(
    path: Path, text: str, platform: Platform, given: PartialStack, catalog: Catalog
) -> tuple[PartialStack, list[Finding]]:
    """Read the file as a solver on `platform` would. `given` is what the command line adds."""
    if re.search(r"(?m)^@EXPLICIT", text):
        rows = re.findall(r"(?m)/([^/\s]+)-([^-/\s]+)-([^-/\s]+)\.(?:conda|tar\.bz2)\b", text)
        return identify([ListedPackage("conda", name, version, build) for name, version, build in rows]), []
    foreign = read_foreign(path, text, path.parent)
    foreign.pip = [with_wheel_version(requirement) for requirement in foreign.pip]
    foreign.constraints = [with_wheel_version(constraint) for constraint in foreign.constraints]
    python_range = both(*(requirement.specifier for requirement in foreign.conda if requirement.name == "python"))
    python = given.python or numbers(pinned_series(python_range) or "")[:2]
    marker_python = python if len(python) > 1 else _likely_python(foreign, python_range, platform, catalog)

    foreign.pip = [requirement for requirement in foreign.pip if holds(requirement.marker, platform, marker_python)]
    for requirement in filter(_is_tensorflow, foreign.pip):
        if requirement.url and not requirement.specifier and not given.tensorflow:
            problem = f"the address of {requirement.name} does not say which release it is"
            raise InputError(problem, where=str(path), hint="give the release with --tf")
    wants_cuda_wheels = any(CUDA_EXTRA in requirement.extras for requirement in foreign.pip)
    ranges: dict[Manager, dict[str, str]] = {
        "conda": bounds_on((requirement.bound for requirement in foreign.conda), platform, marker_python),
        "pip": _pip_ranges(foreign, platform, marker_python, wants_cuda_wheels),
    }
    listed: list[ListedPackage] = []
    for manager, by_name in ranges.items():
        for name, specifier in by_name.items():
            known = _known_versions(manager, name, platform, python, catalog)
            build = _conda_build(name, foreign) if manager == "conda" else ""
            listed.append(ListedPackage(manager, name, _newest(known, specifier), build))

    stack = identify(listed)
    if impossible := [name for name, specifier in ranges["pip"].items() if not overlap(specifier, "")]:
        return stack, [_contradiction(name, ranges["pip"][name]) for name in impossible]
    entry = find_build(catalog, stack, platform)
    if not entry or stack.source != "pypi":
        return stack, []
    if wants_cuda_wheels and entry.recipe == "wheels":
        stack = _with_cuda_wheels(stack, entry, catalog)
    on_python = stack._replace(python=python or numbers(entry.patches[entry.version][-1]))
    return stack, _unpinned(on_python, entry, ranges["conda"] | ranges["pip"], catalog)


def _contradiction(name: str, specifier: str) -> Finding:
    message = f"no version of {name} meets all that the file asks of it: {specifier}"
    return finding("package-conflict", "error", message, f"keep one of the requirements on {name}")


def _is_tensorflow(requirement: UserRequirement) -> bool:
    return is_tensorflow(requirement.name)


def _likely_python(foreign: ImportedRequirements, python_range: str, platform: Platform, catalog: Catalog) -> Numbers:
    """The Python to read markers for when the file fixes none: the newest on which it asks for TensorFlow."""
    newest = catalog.newest_python
    pythons = [(3, minor) for minor in range(newest[1], OLDEST_PYTHON[1] - 1, -1)]
    allowed = [python for python in pythons if satisfies(f"{show(python)}.99", python_range)]
    markers = [requirement.marker for requirement in foreign.pip if _is_tensorflow(requirement)]
    return next((python for python in allowed if any(holds(m, platform, python) for m in markers)), newest)


def _pip_ranges(
    foreign: ImportedRequirements, platform: Platform, python: Numbers, wants_cuda_wheels: bool
) -> dict[str, str]:
    """What the requirements and the -c files together ask of each package that will be installed."""
    ranges = bounds_on((requirement.bound for requirement in foreign.pip), platform, python)
    for name, specifier in bounds_on((line.bound for line in foreign.constraints), platform, python).items():
        # A constraint installs nothing, but TensorFlow brings NumPy and the like, and on request NVIDIA's wheels.
        is_brought = not is_stack_package(name) or (wants_cuda_wheels and name.startswith("nvidia-"))
        if name in ranges or is_brought:
            ranges[name] = both(ranges.get(name), specifier)
    return ranges


def _known_versions(manager: Manager, name: str, platform: Platform, python: Numbers, catalog: Catalog) -> list[str]:
    """The catalogue's versions of a package, in the order in which a solver would try them."""
    if not is_tensorflow(name):
        return [library.version for library in catalog.libraries if library.package == name]
    builds = [build for build in catalog.builds if build.platform == platform and build.source == "pypi"]
    if (manager, name) == ("pip", GPU_PACKAGE):
        builds = [build for build in builds if build.minor <= LAST_UNDER_GPU_NAME]
    releases = [release for build in builds for release in reversed(build.patches.items())]
    for_this_python = [version for version, pythons in releases if show(python[:2]) in pythons]
    return for_this_python + [version for version, _ in releases]


def _newest(known: list[str], specifier: str) -> str:
    """The version that `specifier` gives, as far as that can be told; empty where it cannot."""
    in_range = next((version for version in known if satisfies(version, specifier)), None)
    return pinned_version(specifier) or in_range or pinned_series(specifier) or ""


def _conda_build(name: str, foreign: ImportedRequirements) -> str:
    """The start of a build string that marks a CPU-only package, if the file gives one."""
    texts = " ".join(requirement.text for requirement in foreign.conda if requirement.name == name)
    found = re.search(r"[= ](cpu|mkl|eigen)", texts)
    return found[1] if found else ""


def _with_cuda_wheels(stack: PartialStack, entry: Build, catalog: Catalog) -> PartialStack:
    """Fill in the cuDNN and CUDA that `tensorflow[and-cuda]` brings where the file does not pin them."""
    cudnns, cublases = allowed_wheels(catalog, entry, "cudnn"), allowed_wheels(catalog, entry, "cublas")
    if cudnns and not stack.cudnn:
        stack = stack._replace(cudnn=numbers(cudnns[0].version))
    if cublases and not stack.cuda:
        stack = stack._replace(cuda=cublases[0].cuda)
    return stack


def _unpinned(stack: PartialStack, entry: Build, ranges: dict[str, str], catalog: Catalog) -> list[Finding]:
    """A warning for each side pin that the release cannot do without, and that the file leaves open."""
    pinned, findings = dict(stack.packages), []
    for pin in needed_side_pins(catalog, entry, stack.tensorflow, stack.python, ranges):
        if pin.is_fatal and pin.bound.name not in pinned:
            message = f"nothing here ensures {pin.requirement}: {pin.reason}"
            findings.append(finding("dependency-unpinned", "warning", message, f"add {pin.requirement}"))
    return findings
