"""The environment variables with which JAX runs best."""

from envbuilder.cuda.variables import DefaultVariable

_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"

# Alone, JAX does best to take three quarters of a GPU's memory at once, as it will unless told otherwise.
DEFAULTS_BESIDE_OTHERS = {
    _PREALLOCATE: DefaultVariable("false", "have JAX take GPU memory as needed, which leaves some for the others"),
}
WHILE_PROBING = {_PREALLOCATE: "false"}  # others may be using the GPU
