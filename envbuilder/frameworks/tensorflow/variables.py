"""The environment variables with which TensorFlow runs best."""

from typing import NamedTuple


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
