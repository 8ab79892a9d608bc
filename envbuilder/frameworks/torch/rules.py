"""The rule on whether a PyTorch holds GPU code at all."""

from collections.abc import Iterator

from envbuilder.frameworks.builds import find_build
from envbuilder.frameworks.case import Case
from envbuilder.model.findings import Finding, finding
from envbuilder.model.versions import is_cpu_build, variant_of

_FIX = "`envbuilder create --framework torch` chooses a build for this GPU"
_PLATFORMS_IN_PROSE = {"win-64": "Windows", "linux-aarch64": "ARM"}


def has_gpu_code(case: Case) -> Iterator[Finding]:
    """Find a build for CPUs: by its variant, or because it is PyPI's for a platform on which that has no CUDA."""
    stack = case.stack
    if is_cpu_build(stack.torch) or (case.build and not case.gpu_build):
        yield finding("cpu-only-build", "error", f"{case.name} is a CPU-only build", _FIX)
        return
    platform = _PLATFORMS_IN_PROSE.get(case.machine.platform)
    is_from_pypi = stack.source in (None, "pypi") and not variant_of(stack.torch)
    if not (platform and is_from_pypi) or case.build:
        return
    is_known_release = find_build(case.catalog, stack, "linux-64") is not None
    if is_known_release or case.machine.os == "windows":
        message = f"PyPI's {case.name} for {platform} is a CPU-only build; those for GPUs are on PyTorch's own index"
        yield finding("cpu-only-build", "error", message, _FIX)
