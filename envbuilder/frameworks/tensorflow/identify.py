"""The stack that a list of packages amounts to."""

from collections.abc import Iterable

from envbuilder.cuda.packages import cuda_among, cudnn_among
from envbuilder.frameworks.tensorflow import names
from envbuilder.model.specifiers import normalise
from envbuilder.model.stack import ListedPackage, PartialStack
from envbuilder.model.versions import numbers


def identify(packages: Iterable[ListedPackage]) -> PartialStack:
    """Return the stack among `packages`. Of two with one name, the later counts."""
    by_name = {normalise(package.name): package for package in packages}
    versions = {name: package.version for name, package in by_name.items()}
    stack = PartialStack(
        python=numbers(versions.get("python", ""))[:2],
        cuda=cuda_among(versions),
        cudnn=cudnn_among(versions),
        packages=tuple((name, version) for name, version in versions.items() if version),
    )
    name = next((name for name in (*names.GPU_PACKAGES, *names.CPU_PACKAGES) if name in by_name), None)
    if name is None:
        return stack
    found = by_name[name]
    if found.manager == "conda":
        # conda's packages all have the same names, and the build string tells them apart.
        package = names.CPU_PACKAGE if found.build.startswith(names.CPU_BUILD_STRINGS) else ""
        return stack._replace(
            tensorflow=found.version, source="conda", package=package, channel=found.channel, conda_build=found.build
        )
    return stack._replace(tensorflow=found.version, source="pypi" if found.manager else None, package=name)
