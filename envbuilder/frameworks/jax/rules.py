"""Rules on whether JAX has a plugin, and on what that plugin asks of the GPU and of CUDA."""

from collections.abc import Iterator

from envbuilder.cuda.driver_rules import WSL_STEPS
from envbuilder.frameworks.case import Case
from envbuilder.model.findings import Finding, finding
from envbuilder.model.versions import at_least, is_cpu_build, show, without_variant

NO_PLUGIN_ON_WINDOWS = "JAX has no GPU plugin for native Windows"

_GUIDE = "documented: JAX's installation guide"
_START_UP_CHECKS = "documented: the checks that JAX's plugin makes at its start"
_OLDEST_GPU = (5, 2)
_OLDEST_CUDA = (12, 1)
_REFUSED_CUDNN = (9, 10, 0)
_FIRST_CHECKING_CUDNN = (0, 7)
# On GPUs of these majors, the cuBLAS of these CUDAs can give wrong numbers.
_GPUS_WITH_CUBLAS_FAULT = (10, 11)
_FIRST_CUDA_WITH_FAULT, _FIRST_CUDA_WITHOUT = (12, 8), (13, 2)
_REPLACE = "`envbuilder create --framework jax` chooses the plugin and the CUDA for this GPU"


def has_plugin(case: Case) -> Iterator[Finding]:
    """Find a JAX that would fall to the CPU without a word."""
    if case.machine.os == "windows" and case.stack.source != "custom":
        yield finding("jax-on-windows", "error", NO_PLUGIN_ON_WINDOWS, f"use WSL2: {WSL_STEPS}", _GUIDE)
    elif is_cpu_build(case.stack.jax):
        message = f"JAX {without_variant(case.stack.jax)} has no plugin for CUDA beside it, so it runs on the CPU"
        yield finding("cpu-only-build", "error", message, _REPLACE)


def gpus_are_supported(case: Case) -> Iterator[Finding]:
    """Find GPUs from before the oldest that JAX compiles for, whatever code its plugin holds."""
    if not case.gpu_build:
        return
    for capability, gpu in case.gpus.items():
        if capability < _OLDEST_GPU:
            message = f"JAX needs compute capability {show(_OLDEST_GPU)} or later, and the {gpu.in_prose} is older"
            fix = "use another GPU, or the CPU with --gpu none"
            yield finding("jax-gpu-too-old", case.build_severity, message, fix, _GUIDE)


def cuda_version(case: Case) -> Iterator[Finding]:
    """Find a CUDA of another major than the plugin's, or one from before the oldest that the plugin accepts."""
    build, cuda = case.gpu_build, case.stack.cuda
    if not (build and cuda):
        return
    if cuda[0] != build.cuda[0]:
        message = f"the plugin of {case.name} is for CUDA {build.cuda[0]}, not for {show(cuda[:2])}"
        yield finding("cuda-libraries-differ", case.build_severity, message, _REPLACE, build.evidence)
    elif not at_least(cuda, _OLDEST_CUDA):
        message = f"{case.name} refuses to start with a CUDA before {show(_OLDEST_CUDA)}"
        yield finding("cuda-older-than-build", case.build_severity, message, _REPLACE, _START_UP_CHECKS)


def libraries_are_sound(case: Case) -> Iterator[Finding]:
    """Find the cuDNN that the plugin refuses, and the cuBLAS that it warns of."""
    stack = case.stack
    if not case.gpu_build:
        return
    if stack.cudnn[:3] == _REFUSED_CUDNN and stack.release >= _FIRST_CHECKING_CUDNN:
        message = f"{case.name} refuses cuDNN {show(_REFUSED_CUDNN)}"
        yield finding("cudnn-version-rejected", case.build_severity, message, "use a later cuDNN", _START_UP_CHECKS)
    if not _FIRST_CUDA_WITH_FAULT <= stack.cuda[:2] < _FIRST_CUDA_WITHOUT:
        return
    for capability, gpu in case.gpus.items():
        if capability[0] in _GPUS_WITH_CUBLAS_FAULT:
            message = f"JAX warns that cuBLAS of CUDA {show(stack.cuda[:2])} can corrupt results on the {gpu.in_prose}"
            fix = f"use CUDA {show(_FIRST_CUDA_WITHOUT)} or later, which needs driver 580"
            yield finding("jax-cublas-fault", "warning", message, fix, _START_UP_CHECKS)
