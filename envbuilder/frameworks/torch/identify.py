"""The PyTorch that a list of packages holds."""

import re
from collections.abc import Mapping

from envbuilder.cuda.packages import cuda_in_build_string
from envbuilder.frameworks.torch import names
from envbuilder.model.stack import ListedPackage, PartialStack
from envbuilder.model.versions import as_cpu_build, numbers

# conda-forge's start with this word, and those of PyTorch's channel have it after the Python.
_CPU_BUILD_STRING = r"(^|_)cpu"


def torch_among(by_name: Mapping[str, ListedPackage]) -> PartialStack | None:
    """Return what the packages say of their PyTorch; None if they have none."""
    found = _package_that_counts(by_name)
    if not found:
        return None
    stack = PartialStack.of(names.FRAMEWORK, found.version).as_packaged_in(found)
    if found.manager != "conda":
        return stack
    if _is_built_for_cpus(found, by_name):
        return stack._replace(torch=as_cpu_build(found.version))
    label = by_name.get(names.CONDA_CUDA_LABEL)
    return stack._replace(cuda=numbers(label.version)[:2] if label else cuda_in_build_string(found.build))


def _package_that_counts(by_name: Mapping[str, ListedPackage]) -> ListedPackage | None:
    """Return pip's package if it has replaced conda's. Where their versions are equal, pip only lists conda's."""
    of_pip = by_name.get(names.PACKAGE)
    of_conda = next((by_name[name] for name in names.CONDA_PACKAGES if name in by_name), None)
    if of_pip and of_conda and of_pip.version.partition(".post")[0] == of_conda.version:
        return of_conda
    return of_pip or of_conda


def _is_built_for_cpus(found: ListedPackage, by_name: Mapping[str, ListedPackage]) -> bool:
    if cuda_in_build_string(found.build):
        return False
    return bool(re.search(_CPU_BUILD_STRING, found.build)) or any(name in by_name for name in names.CONDA_CPU_LABELS)
