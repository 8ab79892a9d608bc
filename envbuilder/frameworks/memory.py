"""What to tell someone whose GPU is short of memory, in the terms of their own frameworks."""

from collections.abc import Iterable

from envbuilder.frameworks.tensorflow.logs import MEMORY_LIMIT_FIX
from envbuilder.model.kinds import Framework

_MAKE_ROOM = (
    "close other programs and notebook kernels that hold the GPU (nvidia-smi lists them), and use a smaller batch"
)
# PyTorch takes memory only as it needs it.
_WAYS_TO_TAKE_LESS: dict[Framework, str] = {
    "tensorflow": MEMORY_LIMIT_FIX,
    "jax": "let JAX take memory only as needed: set XLA_PYTHON_CLIENT_PREALLOCATE=false",
}


def shortage_fix(frameworks: Iterable[Framework], first: str = _MAKE_ROOM) -> str:
    """Return the `first` thing to try, and then how each of the frameworks can be made to take less."""
    return "\n".join([first, *(_WAYS_TO_TAKE_LESS[each] for each in frameworks if each in _WAYS_TO_TAKE_LESS)])
