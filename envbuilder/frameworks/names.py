"""Which framework a package is a part of."""

from envbuilder.frameworks.jax import names as jax_names
from envbuilder.frameworks.tensorflow import names as tensorflow_names
from envbuilder.frameworks.torch import names as torch_names
from envbuilder.model.kinds import Framework


def framework_of(package: str) -> Framework | None:
    """Return the framework that a package on PyPI belongs to, by its normalised name; None for a mere user of one."""
    if tensorflow_names.is_tensorflow(package):
        return "tensorflow"
    if package in torch_names.PACKAGES:
        return "torch"
    if package in jax_names.PACKAGES or jax_names.cuda_major_of_plugin(package):
        return "jax"
    return None
