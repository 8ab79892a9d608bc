"""The environment variables with which CUDA runs best, whatever the framework."""

from typing import NamedTuple


class DefaultVariable(NamedTuple):
    """A value that is set unless the user has one of their own."""

    value: str
    why: str


DEFAULTS = {
    "CUDA_CACHE_MAXSIZE": DefaultVariable("4294967296", "keep the GPU code that the driver compiles at first use"),
}
# Full precision in cuDNN and cuBLAS. TensorFlow's own switch for that can leave it with no convolution algorithm.
WHILE_PROBING = {"NVIDIA_TF32_OVERRIDE": "0"}
