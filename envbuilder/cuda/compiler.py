"""nvcc, for projects that compile operations of their own."""

from collections.abc import Collection

from envbuilder.cuda.packages import CONDA_COMPILER, CONDA_MARKER
from envbuilder.model.findings import Finding, finding
from envbuilder.model.versions import Numbers, show

# Before it, conda-forge has only wrappers for a toolkit that is installed in some other way.
FIRST_ON_CONDA_FORGE = (12, 0)


def compiler_pins(asked: Collection[str], cuda: Numbers) -> list[str]:
    """Return the conda specs that hold the compiler to this CUDA, if it is among the packages that are asked for."""
    if CONDA_COMPILER not in asked:
        return []
    return [f"{CONDA_MARKER}={show(cuda[:2])}", f"{CONDA_COMPILER}={show(cuda[:2])}"]


def missing_compiler(asked: Collection[str], title: str, cuda: Numbers) -> list[Finding]:
    """Return an error if the compiler is asked for, and conda-forge has none for the CUDA of the release `title`."""
    if CONDA_COMPILER not in asked or cuda >= FIRST_ON_CONDA_FORGE:
        return []
    message = (
        f"{title} uses CUDA {show(cuda[:2])}, and conda-forge has nvcc only from CUDA {show(FIRST_ON_CONDA_FORGE)}"
    )
    fix = (
        f"leave {CONDA_COMPILER} out, and take nvcc from NVIDIA's own installer of CUDA {show(cuda[:2])}, "
        "from your cluster's module of it, or from its `devel` container"
    )
    return [finding("nvcc-unavailable", "error", message, fix)]
