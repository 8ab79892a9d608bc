"""The packages that envbuilder chooses itself, and that a project therefore cannot ask for."""

from envbuilder.cuda.packages import CONDA_COMPILER, is_cuda_package
from envbuilder.frameworks.tensorflow.names import is_tensorflow
from envbuilder.model.errors import InputError
from envbuilder.model.requirements import UserRequirement
from envbuilder.model.specifiers import normalise


def is_stack_package(name: str) -> bool:
    """Return whether this is Python, a build of the framework, or a part of CUDA."""
    name = normalise(name)
    return name == "python" or is_tensorflow(name) or is_cuda_package(name)


def refuse_stack_package(requirement: UserRequirement, where: str = "") -> UserRequirement:
    """Return the requirement, or raise if it names a part of the stack. CUDA's compiler may be asked for."""
    if is_stack_package(requirement.name) and requirement.name != CONDA_COMPILER:
        flag = "--python" if requirement.name == "python" else "--tf"
        raise InputError(
            f"{requirement.text!r} would replace part of the stack that envbuilder chooses for the GPU",
            where=where,
            hint=f"leave it out; constrain the stack with {flag}",
        )
    return requirement
