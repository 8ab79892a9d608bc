"""Rules on whether a TensorFlow holds GPU code, and opens the stack's CUDA."""

from collections.abc import Iterator

from envbuilder.catalog.model import Catalog
from envbuilder.cuda.driver_rules import WSL_STEPS
from envbuilder.cuda.names import file_name, file_versions
from envbuilder.frameworks.case import Case
from envbuilder.frameworks.tensorflow import names, releases
from envbuilder.model.findings import Finding, finding
from envbuilder.model.versions import Numbers, numbers, show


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


def last_release_on_windows(catalog: Catalog) -> Numbers:
    """Return the last minor whose build for native Windows holds GPU code."""
    builds = catalog.of(names.FRAMEWORK).builds
    return max(build.minor for build in builds if build.platform == "win-64" and build.code)
