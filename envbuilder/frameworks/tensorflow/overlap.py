"""Find TensorFlow packages that were installed over each other."""

from collections.abc import Iterable

from envbuilder.frameworks.tensorflow import names, releases
from envbuilder.model.findings import Finding, finding
from envbuilder.model.specifiers import normalise
from envbuilder.model.stack import ListedPackage
from envbuilder.model.versions import numbers

_BEST_TO_KEEP_FIRST = (names.GPU_PACKAGE, names.PACKAGE, names.CPU_PACKAGE, *names.RIVAL_PACKAGES)


def overlapping_packages(packages: Iterable[ListedPackage]) -> list[Finding]:
    """Return a finding if several of `packages` write the same folder with different files.

    conda's packages do not count: they are only labels on one package.
    """
    by_name = {normalise(package.name): package for package in packages}
    versions = {
        name: package.version
        for name, package in by_name.items()
        if name in names.RIVAL_PACKAGES and package.manager != "conda"
    }
    if len(versions) < 2:
        return []
    has_cpu_build = any(_is_cpu_build(name, version) for name, version in versions.items())
    has_several_versions = len(set(versions.values())) > 1
    if not has_cpu_build and not has_several_versions:
        return []

    listed = " and ".join(f"{name} {version}" for name, version in versions.items())
    message = f"{listed} are installed over each other"
    keep = next(name for name in _BEST_TO_KEEP_FIRST if name in versions)
    fix = f"pip uninstall -y {' '.join(versions)} && pip install {keep}=={versions[keep]}"
    if has_cpu_build:
        return [finding("packages-overlap", "error", f"{message}; the CPU package's files may have won", fix)]
    return [finding("packages-overlap", "warning", message, fix)]


def _is_cpu_build(name: str, version: str) -> bool:
    if name == names.PACKAGE:
        return numbers(version) < releases.FIRST_WITH_GPU_IN_PLAIN_NAME
    return name in names.CPU_PACKAGES
