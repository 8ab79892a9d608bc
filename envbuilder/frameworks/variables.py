"""The environment variables for a stack, gathered from the frameworks that it has."""

from collections.abc import Collection

from envbuilder.cuda import variables as cuda
from envbuilder.cuda.variables import DefaultVariable
from envbuilder.frameworks.jax import variables as jax
from envbuilder.frameworks.tensorflow import variables as tensorflow
from envbuilder.model.kinds import Framework
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import numbers

_PYTHON_DEFAULTS = {"PYTHONNOUSERSITE": DefaultVariable("1", "packages in ~/.local must not replace the locked ones")}
_WHILE_PROBING: dict[Framework, dict[str, str]] = {"tensorflow": tensorflow.WHILE_PROBING, "jax": jax.WHILE_PROBING}
_BUILT_ON_XLA: tuple[Framework, ...] = ("tensorflow", "jax")


def default_variables(frameworks: Collection[Framework]) -> dict[str, DefaultVariable]:
    """Return what is set in an environment with these frameworks, unless the user has a value of their own."""
    defaults: dict[str, DefaultVariable] = {}
    if "tensorflow" in frameworks:
        defaults |= tensorflow.DEFAULTS
    elif len(frameworks) == 1:
        (only,) = frameworks
        defaults["KERAS_BACKEND"] = DefaultVariable(only, "Keras would otherwise look for TensorFlow")
    if "jax" in frameworks and len(frameworks) > 1:
        defaults |= jax.DEFAULTS_BESIDE_OTHERS
    return defaults | cuda.DEFAULTS | _PYTHON_DEFAULTS


def defaults_under_wsl(stack: PartialStack) -> dict[str, str]:
    """Return the further defaults under WSL2."""
    return tensorflow.defaults_under_wsl(numbers(stack.tensorflow))


def probe_variables(frameworks: Collection[Framework]) -> dict[str, str]:
    """Return what is set while these frameworks are verified, whatever the user has."""
    variables = cuda.WHILE_PROBING | {"PYTHONIOENCODING": "utf-8"}
    for framework in frameworks:
        variables |= _WHILE_PROBING.get(framework, {})
    return variables


def uses_xla(frameworks: Collection[Framework]) -> bool:
    """Return whether any of them compiles with XLA, which must be told where CUDA's compiler is."""
    return any(framework in _BUILT_ON_XLA for framework in frameworks)
