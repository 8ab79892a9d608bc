"""The environment variables with which TensorFlow runs best."""

from typing import NamedTuple

from envbuilder.frameworks.tensorflow import releases
from envbuilder.model.versions import Numbers


class DefaultVariable(NamedTuple):
    value: str
    why: str


# Set in every environment, unless the user has a value of their own.
DEFAULT_VARIABLES = {
    "TF_FORCE_GPU_ALLOW_GROWTH": DefaultVariable(
        "true", "take GPU memory as needed, which leaves some for cuDNN and others"
    ),
    "CUDA_CACHE_MAXSIZE": DefaultVariable("4294967296", "keep the GPU code that the driver compiles at first use"),
    "PYTHONNOUSERSITE": DefaultVariable("1", "packages in ~/.local must not replace the locked ones"),
}


def defaults_under_wsl(release: Numbers) -> dict[str, str]:
    """Return the further defaults of a release under WSL2, whose driver fails at the VMM that its allocator uses."""
    return {"TF_GPU_ALLOCATOR": "cuda_malloc_async"} if release >= releases.FIRST_ALLOCATING_BY_VMM else {}
