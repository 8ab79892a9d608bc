"""What is particular to TensorFlow's packages when several of them write the same folder."""

from collections.abc import Iterable

from envbuilder.frameworks.tensorflow import names, releases
from envbuilder.model.stack import ListedPackage
from envbuilder.model.versions import numbers

BEST_TO_KEEP_FIRST = tuple(dict.fromkeys([names.GPU_PACKAGE, names.PACKAGE, names.CPU_PACKAGE, *names.RIVAL_PACKAGES]))


def has_cpu_build(packages: Iterable[ListedPackage]) -> bool:
    """Return whether any of these is a TensorFlow without GPU code."""
    return any(map(_is_cpu_build, packages))


def are_one_build(first: ListedPackage, second: ListedPackage) -> bool:
    """Return whether two packages are the same GPU build of TensorFlow, under two names."""
    are_tensorflows = first.name in names.RIVAL_PACKAGES and second.name in names.RIVAL_PACKAGES
    return are_tensorflows and first.version == second.version and not has_cpu_build([first, second])


def _is_cpu_build(package: ListedPackage) -> bool:
    if package.name == names.PACKAGE:
        return numbers(package.version) < releases.FIRST_WITH_GPU_IN_PLAIN_NAME
    return package.name in names.CPU_PACKAGES
