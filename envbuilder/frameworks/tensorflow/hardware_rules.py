"""Rules on the GPUs that TensorFlow passes over, and on the hosts that it is not built for."""

from collections.abc import Iterator

from envbuilder.frameworks.case import Case
from envbuilder.frameworks.tensorflow import releases
from envbuilder.model.findings import Finding, finding


def gpus_passed_over(case: Case) -> Iterator[Finding]:
    """Name the GPUs that the other rules leave out, because TensorFlow does."""
    for name in dict.fromkeys(gpu.in_prose for gpu in case.machine.gpus if gpu not in case.used_gpus):
        message = f"TensorFlow ignores the small {name} beside a larger GPU, so the stack need not run on it"
        fix = "to use it alone, create an environment with only that GPU in CUDA_VISIBLE_DEVICES"
        yield finding("gpu-passed-over", "note", message, fix)


def platform_has_builds(case: Case) -> Iterator[Finding]:
    """Find a system or a processor for which no GPU build is published."""
    machine = case.machine
    if machine.os != "macos" and machine.arch in (None, "x86_64"):
        return
    fix = "plan and lock for an x86-64 machine with --gpu and --driver, and install there"
    if machine.os == "macos":
        where = "macOS"
    else:
        where = f"{machine.arch} processors"
        fix += "; here, use NVIDIA's own TensorFlow container or JetPack wheel"
    fix += "\nor do without a GPU, with --gpu none"
    message = f"neither PyPI nor conda-forge has a TensorFlow with NVIDIA GPU code for {where}"
    is_built_elsewhere = machine.os != "macos" and case.stack.channel in ("other", "unknown")
    yield finding("platform-without-gpu-build", "warning" if is_built_elsewhere else "error", message, fix)


def processor_has_avx(case: Case) -> Iterator[Finding]:
    """Find a processor on which PyPI's build dies with "Illegal instruction"."""
    build = case.gpu_build
    if build and build.source == "pypi" and build.minor >= releases.FIRST_NEEDING_AVX and case.machine.avx is False:
        message = f"{case.name} needs AVX instructions, which this processor lacks"
        fix = "use conda-forge's build (--source conda); in a virtual machine, pass the host's CPU type through"
        yield finding("cpu-lacks-avx", case.build_severity, message, fix, "documented: TensorFlow 1.6 release notes")
