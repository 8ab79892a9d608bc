"""Which framework a line of someone's dependency file is about. Each framework has its own module of this name."""

import re
from collections.abc import Iterable
from typing import Protocol

from envbuilder.frameworks.jax import in_projects as of_jax
from envbuilder.frameworks.tensorflow import in_projects as of_tensorflow
from envbuilder.frameworks.tensorflow.names import GPU_PACKAGE
from envbuilder.frameworks.torch import in_projects as of_torch
from envbuilder.model.kinds import FRAMEWORKS, Framework
from envbuilder.model.requirements import UserRequirement, with_wheel_version
from envbuilder.model.specifiers import normalise


class _InProjects(Protocol):
    """What each framework's module says. Names are normalised."""

    IN_EXTRA_NAMES: str  # the words by which the name of an extra refers to it

    def says_the_release(self, name: str) -> bool: ...
    def goes_with_a_release(self, name: str) -> bool: ...
    def needs_it(self, package: UserRequirement) -> bool: ...
    def requirements_of_image(self, image: str) -> list[str]: ...


_MODULES: dict[Framework, _InProjects] = {"tensorflow": of_tensorflow, "torch": of_torch, "jax": of_jax}


def framework_named_by(line: UserRequirement) -> Framework | None:
    """Return the framework that a line asks for, by name or by the address of its wheel; None for any other package."""
    name = _name_in(line)
    return next((framework for framework, module in _MODULES.items() if module.says_the_release(name)), None)


def lines_naming(framework: Framework, lines: Iterable[UserRequirement]) -> list[UserRequirement]:
    """Return the lines that ask for a framework. Where they disagree, the first is the one that ran on a GPU."""
    first = (GPU_PACKAGE, framework)
    named = [with_wheel_version(line) for line in lines if framework_named_by(line) == framework]
    return sorted(named, key=lambda line: first.index(line.name) if line.name in first else len(first))


def frameworks_needed_by(line: UserRequirement) -> list[Framework]:
    """Return the frameworks that a line is known to need without naming them: by its package, or by its extras."""
    package = line._replace(name=_name_in(line))
    return [
        framework
        for framework in FRAMEWORKS
        if _MODULES[framework].needs_it(package) or any(is_named_for(extra, framework) for extra in line.extras)
    ]


def is_named_for(extra: str, framework: Framework) -> bool:
    """Return whether the name of an extra has a word for a framework."""
    return re.fullmatch(rf"(.*[-_])?({_MODULES[framework].IN_EXTRA_NAMES})([-_].*)?", extra, re.IGNORECASE) is not None


def framework_built_with(line: UserRequirement) -> Framework | None:
    """Return the framework of which a package chooses a build, or is a plugin; None for any other package."""
    if of_torch.is_part_of_a_build(_name_in(line)):
        return "torch"
    return "jax" if of_jax.is_part_of_a_build(_name_in(line)) else None


def goes_with_a_release(name: str, frameworks: Iterable[Framework]) -> bool:
    """Return whether a version of this package suits only some releases of one of these frameworks."""
    return any(_MODULES[framework].goes_with_a_release(name) for framework in frameworks)


def requirements_of_image(image: str) -> list[str]:
    """Return the requirements that a container image stands for; none if it is no framework's."""
    return [text for module in _MODULES.values() for text in module.requirements_of_image(image)]


def _name_in(line: UserRequirement) -> str:
    return normalise((with_wheel_version(line) if line.url or line.path else line).name)
