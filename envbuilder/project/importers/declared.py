"""The stack that a dependency file would install today: the newest release in each range."""

import re
from collections.abc import Collection
from pathlib import Path

from envbuilder.catalog.model import Catalog, Library
from envbuilder.cuda.packages import cuda_among, is_nvidia_wheel
from envbuilder.frameworks.builds import find_build
from envbuilder.frameworks.identify import identify, identify_each, passed_over
from envbuilder.frameworks.in_projects import framework_named_by, frameworks_needed_by, lines_naming
from envbuilder.frameworks.names import conda_framework_of, framework_of
from envbuilder.frameworks.tensorflow.declared import (
    asks_for_cuda_wheels,
    build_string_in,
    missing_side_pins,
    placeholder_findings,
    releases_to_try,
    with_cuda_wheels,
)
from envbuilder.frameworks.tensorflow.names import is_tensorflow
from envbuilder.model.channels import channel_among
from envbuilder.model.errors import InputError
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import FLAGS, Framework, Manager, Platform
from envbuilder.model.requirements import UserRequirement, with_wheel_version
from envbuilder.model.specifiers import (
    both,
    bounds_on,
    holds,
    overlap,
    pinned_series,
    pinned_version,
    satisfies,
    with_last_patch,
)
from envbuilder.model.stack import ListedPackage, PartialStack
from envbuilder.model.versions import Numbers, numbers, show
from envbuilder.project.importers.declared_releases import ReleaseTaker
from envbuilder.project.importers.formats import read_dependency_file
from envbuilder.project.importers.imported import ImportedRequirements
from envbuilder.project.importers.locks import without_alternatives
from envbuilder.project.stack_packages import is_stack_package
from envbuilder.selection.candidates import OLDEST_PYTHON

Ranges = dict[str, str]  # for each package, a specifier with all that is asked of it


def declared_stack(
    path: Path, text: str, platform: Platform, given: PartialStack, catalog: Catalog, only: Collection[Framework] = ()
) -> tuple[PartialStack, list[Finding]]:
    """Read the file as a solver on `platform` would. `given` and `only` are what the command line adds."""
    imported = read_dependency_file(path, text, path.parent, platform)
    imported.pip = [with_wheel_version(requirement) for requirement in imported.pip]
    imported.constraints = [with_wheel_version(constraint) for constraint in imported.constraints]
    python = given.python or numbers(pinned_series(imported.pythons()) or "")[:2]
    marker_python = python if len(python) > 1 else _likely_python(imported, platform, catalog)
    asked = [line for line in imported.pip if holds(line.marker, platform, marker_python)]
    locked = [line for line in imported.locked if holds(line.marker, platform, marker_python)]
    imported.pip = asked + without_alternatives(locked, asked)
    _refuse_unknown_release(imported.pip, given, where=str(path))

    conda_ranges = bounds_on((requirement.bound for requirement in imported.conda), platform, marker_python)
    pip_ranges = _pip_ranges(imported, platform, marker_python)
    conda = _newest_packages("conda", conda_ranges, platform, python, catalog)
    pip = _newest_packages("pip", pip_ranges, platform, python, catalog)
    taker = ReleaseTaker(imported, platform, python, catalog)
    tensorflow = identify_each([*conda, *pip]).get("tensorflow")
    build = find_build(catalog, tensorflow, platform) if tensorflow and tensorflow.source == "pypi" else None
    has_cuda_wheels = asks_for_cuda_wheels(imported.pip)
    if build and build.recipe == "wheels" and has_cuda_wheels:
        taker.builds.append(build)
    conda += taker.from_conda(conda_ranges)
    packages = [*(_with_origin(package, imported) for package in conda), *pip, *taker.from_pip(pip_ranges)]
    stack = identify(packages, platform, only=only)
    if contradictions := _contradictions(pip_ranges):
        return stack, contradictions
    if not given.tensorflow and (placeholders := placeholder_findings(pip_ranges)):
        return stack, placeholders

    notes = [] if only else _bystanders(packages, stack)
    # A TensorFlow without its extra may be meant for the system's CUDA, and another release has other libraries.
    if (stack.torch or stack.jax) and (has_cuda_wheels or not stack.tensorflow) and not given.version:
        stack = taker.with_libraries(stack, pip_ranges)
    if not build or not stack.tensorflow:
        return stack, notes
    if has_cuda_wheels:
        stack = with_cuda_wheels(stack, build, catalog)
    installed_python = python or numbers(build.patches[build.version][-1])  # else the newest that it is built for
    unpinned = missing_side_pins(stack._replace(python=installed_python), build, conda_ranges | pip_ranges, catalog)
    return stack, [*unpinned, *notes]


def _bystanders(packages: list[ListedPackage], stack: PartialStack) -> list[Finding]:
    """Return a note for each framework that would be installed without GPU code, beside one that has it."""
    return [
        passed_over(each, "check FILE") for name, each in identify_each(packages).items() if name not in stack.versions
    ]


def _likely_python(imported: ImportedRequirements, platform: Platform, catalog: Catalog) -> Numbers:
    """Return the Python to read markers for when the file fixes none: the newest on which it asks for the framework."""
    python_range = imported.pythons()
    markers = [line.marker for line in (*imported.pip, *imported.locked) if framework_named_by(line)]
    major, oldest_minor = OLDEST_PYTHON
    _, newest_minor = catalog.newest_python
    for minor in reversed(range(oldest_minor, newest_minor + 1)):
        python = (major, minor)
        is_allowed = satisfies(show(with_last_patch(python)), python_range)
        if is_allowed and any(holds(marker, platform, python) for marker in markers):
            return python
    return catalog.newest_python


def _refuse_unknown_release(requirements: list[UserRequirement], given: PartialStack, where: str) -> None:
    for requirement in requirements:
        framework = framework_named_by(requirement)
        if framework and framework not in given.versions and requirement.url and not requirement.specifier:
            problem = f"the address of {requirement.name} does not say which release it is"
            raise InputError(problem, where=where, hint=f"give the release with {FLAGS[framework]}")


def _pip_ranges(imported: ImportedRequirements, platform: Platform, python: Numbers) -> Ranges:
    """Return what the requirements and the -c files together ask of each package that will be installed."""
    ranges = bounds_on((requirement.bound for requirement in imported.pip), platform, python)
    for framework in {each for line in imported.pip for each in frameworks_needed_by(line)} - {"tensorflow"}:
        if not lines_naming(framework, imported.conda):
            ranges.setdefault(framework, "")
    constraints = bounds_on((constraint.bound for constraint in imported.constraints), platform, python)
    has_cuda_wheels = asks_for_cuda_wheels(imported.pip)
    for name, specifier in constraints.items():
        # A constraint installs nothing, but the framework brings NumPy and the like, and on request NVIDIA's wheels.
        is_brought = not (is_stack_package(name) or framework_of(name)) or (has_cuda_wheels and is_nvidia_wheel(name))
        if name in ranges or is_brought:
            ranges[name] = both(ranges.get(name), specifier)
    return ranges


def _newest_packages(
    manager: Manager, ranges: Ranges, platform: Platform, python: Numbers, catalog: Catalog
) -> list[ListedPackage]:
    """Return each package in the version that its range gives; the version is empty where that cannot be told."""
    packages = []
    libraries = _libraries_beside_conda(ranges, catalog) if manager == "conda" else catalog.libraries
    for name, specifier in ranges.items():
        if is_tensorflow(name):
            known = releases_to_try(manager, name, platform, python, catalog)
        else:
            known = [library.version for library in libraries if library.package == name]
        first_in_range = next((version for version in known if satisfies(version, specifier)), None)
        version = pinned_version(specifier) or first_in_range or pinned_series(specifier) or ""
        packages.append(ListedPackage(manager, name, version))
    return packages


def _libraries_beside_conda(ranges: Ranges, catalog: Catalog) -> list[Library]:
    """Return the libraries that conda's solver could take. Its cuDNN, its CUDA and its framework are built together."""
    if any(map(is_tensorflow, ranges)):
        return []  # the build decides, whichever channel's it is

    def cudas_of(name: str) -> list[Numbers]:
        """Return the CUDA releases that the versions in a package's range go with."""
        versions = [each for each in catalog.libraries if each.package == name]
        return [each.cuda for each in versions if satisfies(each.version, ranges[name])]

    def go_together(first: Numbers, second: Numbers) -> bool:
        return first[: len(second)] == second[: len(first)]

    needs = [cudas for name in ranges if (cudas := cudas_of(name))]
    if pinned := cuda_among({name: pinned_series(specifier) or "" for name, specifier in ranges.items()}):
        needs.append([pinned])
    published_first = sorted(catalog.libraries, key=lambda library: library.source != "conda")
    return [
        library
        for library in published_first
        if all(any(go_together(library.cuda, cuda) for cuda in cudas) for cudas in needs)
    ]


def _with_origin(package: ListedPackage, imported: ImportedRequirements) -> ListedPackage:
    """Return a conda package with what the file says of its build string and its channel."""
    specs = [requirement.text for requirement in imported.conda if requirement.name == package.name]
    own_channels = [spec.rpartition("::")[0] for spec in specs] + [imported.origins.get(package.name, "")]
    channels = own_channels if any(own_channels) else imported.channels
    build = build_string_in(specs) if is_tensorflow(package.name) else _device_in(package, imported)
    return package._replace(build=build, channel=channel_among(channels))


def _device_in(package: ListedPackage, imported: ImportedRequirements) -> str:
    """Return the start of the build string of conda's PyTorch or JAX. Unless it is told, conda takes one for CUDA."""
    framework = conda_framework_of(package.name)
    if not framework:
        return ""
    found = re.search(r"cpu|cuda[\d.]*", " ".join(line.text for line in lines_naming(framework, imported.conda)))
    return found[0] if found else "cuda"


def _contradictions(ranges: Ranges) -> list[Finding]:
    """Return an error for each range that holds no version at all."""
    findings = []
    for name, specifier in ranges.items():
        if not overlap(specifier, ""):
            message = f"no version of {name} meets all that the file asks of it: {specifier}"
            findings.append(finding("package-conflict", "error", message, f"keep one of the requirements on {name}"))
    return findings
