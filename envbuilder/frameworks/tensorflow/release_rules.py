"""Rules on whether the parts of a stack agree with its TensorFlow."""

import re
from collections.abc import Iterator

from envbuilder.cuda.names import file_name, file_versions
from envbuilder.frameworks.tensorflow import names, releases
from envbuilder.frameworks.tensorflow.builds import last_release_on_windows, own_bounds
from envbuilder.frameworks.tensorflow.case import Case
from envbuilder.frameworks.tensorflow.cuda_choices import accepts_cudnn
from envbuilder.frameworks.tensorflow.patches import inherited_from, last_patch_of, update_command
from envbuilder.machine import drivers
from envbuilder.model.channels import Channel
from envbuilder.model.findings import Finding, finding
from envbuilder.model.specifiers import satisfies
from envbuilder.model.versions import numbers, show

WSL_STEPS = (
    "in PowerShell run `wsl --install`, keep NVIDIA's Windows driver up to date and install none inside WSL, "
    "then run `envbuilder create` in the WSL terminal"
)
_CHANNEL_WORDS: dict[Channel | None, str] = {
    "other": " from another channel than conda-forge",
    "unknown": " from a channel that may not be conda-forge",
}


def has_gpu_code(case: Case) -> Iterator[Finding]:
    """Find a build that cannot use any GPU: by its system, by its package's name, or by what it holds."""
    stack, last = case.stack, last_release_on_windows(case.catalog)
    if stack.source == "custom":
        return
    if case.machine.os == "windows" and stack.release[:2] > last:
        message = f"{case.name} has no GPU support on native Windows; {show(last)} is the last release that has"
        fix = f"envbuilder create --tf {show(last)}; or for a newer release, {WSL_STEPS}"
        yield finding("windows-after-2.10", "error", message, fix, case.build.evidence if case.build else "")
    elif is_cpu_package(stack.package, stack.tensorflow):
        if (stack.package, stack.tensorflow) != (names.PACKAGE, releases.EARLY_GPU_RELEASE):
            message = f"{stack.package} {stack.tensorflow} is a CPU-only build"
            fix = f"replace it with {gpu_package_of(stack.tensorflow)}: envbuilder create"
            yield finding("cpu-only-build", "error", message, fix)
    elif case.build and not case.gpu_build:
        message = f"{case.name} holds no GPU code"
        yield finding("cpu-only-build", "error", message, "envbuilder create", case.build.evidence)


def gpu_package_of(version: str) -> str:
    """Return the name under which PyPI has a release's GPU build. An unknown release is taken to be a recent one."""
    is_early = (0,) < numbers(version) < releases.FIRST_WITH_GPU_IN_PLAIN_NAME
    return names.GPU_PACKAGE if is_early else names.PACKAGE


def is_cpu_package(name: str, version: str) -> bool:
    """Return whether, at this release, PyPI's package of that name is the one for CPUs."""
    return name in names.CPU_PACKAGES or (name == names.PACKAGE and gpu_package_of(version) != name)


def cuda_version(case: Case) -> Iterator[Finding]:
    """Find a CUDA whose files have other names than the build opens, or that is older than the build's."""
    build, cuda = case.gpu_build, case.stack.cuda
    if not (build and cuda) or cuda == build.cuda[:1]:
        return
    wanted, present = file_versions(build.cuda), file_versions(cuda)
    differing = [library for library in wanted if wanted[library] != present[library]]
    built_for = f"{case.name} was built for CUDA {show(build.cuda)}"
    fix = f"install CUDA {show(build.cuda)}, or let `envbuilder create --tf {show(build.minor)}` bring its own"
    if differing:
        library = differing[0]
        needs = file_name(library, wanted[library], case.machine.os)
        has = file_name(library, present[library], case.machine.os)
        message = f"{built_for} and loads {needs}; CUDA {show(cuda[:2])} has {has}"
        yield finding("cuda-libraries-differ", case.build_severity, message, fix, build.evidence)
    elif cuda[:2] < build.cuda:
        message = f"{built_for} and may use functions that {show(cuda[:2])} lacks"
        yield finding("cuda-older-than-build", "warning", message, fix, build.evidence)


def cudnn_version(case: Case) -> Iterator[Finding]:
    """Find a cuDNN that the build refuses."""
    build, cudnn = case.gpu_build, case.stack.cudnn
    if not (build and build.cudnn and cudnn) or accepts_cudnn(build, cudnn):
        return
    wanted = show(build.cudnn[:2])
    if build.minor >= releases.FIRST_ACCEPTING_LATER_CUDNN:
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
    known = build.patches.get(build.version if is_later_patch else case.stack.tensorflow, of_any_patch)
    if known and show(python) not in known:
        # A channel may hold more builds than were listed, and a nightly or a later patch more than its release.
        is_sure = build.source == "pypi" and not is_later_patch and not re.search(r"[a-z]", case.stack.tensorflow)
        message = f"{case.name} has no build for Python {show(python)}, only for {', '.join(known)}"
        fix = f"use Python {known[-1]}"
        yield finding("python-unsupported", "error" if is_sure else "warning", message, fix, build.evidence)


def dependency_versions(case: Case) -> Iterator[Finding]:
    """Find installed packages that are outside the release's own requirements, or outside its side pins."""
    build, stack = case.build, case.stack
    installed = dict(stack.packages)
    if not (build and installed):
        return
    own = {} if case.is_borrowed else own_bounds(build, stack.tensorflow, stack.python)
    for name in names.FRAGILE_DEPENDENCIES:
        if name in own and name in installed and not satisfies(installed[name], own[name]):
            requirement = name + own[name]
            message = f"{case.name} requires {requirement}, and {installed.pop(name)} is installed"
            yield finding("dependency-out-of-range", "error", message, f'pip install "{requirement}"', build.evidence)
    for pin in case.catalog.of(names.FRAMEWORK).side_pins_of(case.version, stack.python, build.source):
        version = installed.get(pin.bound.name)
        if version is not None and not satisfies(version, pin.bound.specifier):
            message = f"{case.name} needs {pin.requirement} ({pin.reason}), and {version} is installed"
            severity = case.build_severity if pin.is_fatal else "note"
            yield finding("dependency-out-of-range", severity, message, f'pip install "{pin.requirement}"')


def unknown_parts(case: Case) -> Iterator[Finding]:
    """Find what the catalogue does not know, so that it is never called ok."""
    stack = case.stack
    if stack.tensorflow and (of_release := _unscanned_release(case)):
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
        if stack.tensorflow in (build.version, show(build.minor)):
            return None
        if stack.tensorflow in build.patches:
            message = f"{case.name} was not scanned itself; it inherits the facts of {build.version}"
            return finding("patch-inherits", "note", message, f"prefer {build.version}", build.evidence)
        if inherited_from(case.catalog, stack, build.platform):
            message = f"{case.name} is later than the catalogue; it inherits the facts and Pythons of {build.version}"
            fix = f"none needed: once installed, its files are scanned; {update_command(build.version)} does that now"
            return finding("patch-inherits", "note", message, fix, build.evidence)
    return _not_in_catalog(case, _unknown_release(case), _way_to_know(case))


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
    last = last_patch_of(case.catalog, stack.tensorflow, case.machine.platform)
    may_be_new = len(stack.release) > 1 and (not last or stack.release > numbers(last.version))
    if stack.source != "conda" and may_be_new:
        return f"if it is a new release, {update_command(stack.tensorflow)} scans it"
    return "`envbuilder catalog update` scans new releases"


def _not_in_catalog(case: Case, what: str, fix: str) -> Finding:
    return finding("not-in-catalog", "warning", f"the catalogue of {case.catalog.date} does not know {what}", fix)
