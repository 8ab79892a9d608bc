"""Find the module that speaks for a framework."""

from envbuilder.frameworks.jax import support as jax_support
from envbuilder.frameworks.protocol import FrameworkSupport
from envbuilder.frameworks.tensorflow import support as tensorflow_support
from envbuilder.frameworks.torch import support as torch_support
from envbuilder.model.kinds import Framework

_SUPPORT: dict[Framework, FrameworkSupport] = {
    "tensorflow": tensorflow_support,
    "torch": torch_support,
    "jax": jax_support,
}


def support_of(framework: Framework) -> FrameworkSupport:
    return _SUPPORT[framework]
