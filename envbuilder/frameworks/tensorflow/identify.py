"""The TensorFlow that a list of packages holds."""

from collections.abc import Mapping

from envbuilder.frameworks.tensorflow import names
from envbuilder.model.stack import ListedPackage, PartialStack

_RELEASE_THAT_BRINGS_JAX = (2, 12)


def tensorflow_among(by_name: Mapping[str, ListedPackage]) -> PartialStack | None:
    """Return what the packages say of their TensorFlow; None if they have none."""
    name = next((name for name in (*names.GPU_PACKAGES, *names.CPU_PACKAGES) if name in by_name), None)
    if name is None:
        return None
    found = by_name[name]
    stack = PartialStack.of(names.FRAMEWORK, found.version).as_packaged_in(found)
    if found.manager != "conda":
        return stack._replace(package=name)
    # conda's packages all have the same names, and the build string tells them apart.
    return stack._replace(package=names.CPU_PACKAGE if found.build.startswith(names.CPU_BUILD_STRINGS) else "")


def brings_jax(stack: PartialStack) -> bool:
    """Return whether a TensorFlow installs JAX for its own use."""
    return stack.release[:2] == _RELEASE_THAT_BRINGS_JAX
