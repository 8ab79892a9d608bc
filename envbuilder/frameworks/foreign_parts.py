"""Tell the packages that would write over a stack's files from those that belong to it."""

from envbuilder.catalog.model import Candidate
from envbuilder.cuda import packages
from envbuilder.frameworks.jax.names import cuda_major_of_plugin
from envbuilder.frameworks.recipe import Recipe
from envbuilder.frameworks.tensorflow import names as tensorflow_names
from envbuilder.model.kinds import Manager


def is_foreign_part(candidate: Candidate, recipe: Recipe, manager: Manager, name: str) -> bool:
    """Return whether a package is a TensorFlow or a part of CUDA other than those that the recipe brings.

    Such a package writes over the stack's files, and no solver objects.
    """
    stack = candidate.stack
    if tensorflow_names.is_tensorflow(name):
        return bool(stack.tensorflow) and not _is_own_tensorflow(candidate, recipe, manager, name)
    if stack.is_cpu_only:  # it has no CUDA that another could write over
        return False
    if major := cuda_major_of_plugin(name):
        return bool(stack.jax) and major != stack.cuda[0]
    if name == packages.CONDA_MARKER or not packages.is_cuda_package(name):
        return False
    if manager == "pip":
        takes_wheels = candidate.toolkit.source == "pypi"
        is_of_its_cuda = name == packages.WHEEL_TOOLKIT or packages.is_wheel_for(name, stack.cuda[0])
        return name not in recipe.pip_names and not (takes_wheels and is_of_its_cuda)
    has_compiler = any(pin.spec.startswith(f"{packages.CONDA_COMPILER}=") for pin in recipe.conda)
    if has_compiler and name in (packages.CONDA_COMPILER, packages.CONDA_RUNTIME):  # of the stack's own CUDA
        return False
    is_own_toolkit = candidate.toolkit.source == "conda" and packages.is_classic_package(name)
    return not (stack.source == "conda" or is_own_toolkit)


def _is_own_tensorflow(candidate: Candidate, recipe: Recipe, manager: Manager, name: str) -> bool:
    if candidate.stack.is_cpu_only:
        return name in (*recipe.pip_names, *tensorflow_names.CONTENTS_ELSEWHERE)
    if manager == "pip":
        return name in recipe.pip_names
    return candidate.stack.source == "conda" and name in (tensorflow_names.PACKAGE, tensorflow_names.CONDA_CONTENTS)
