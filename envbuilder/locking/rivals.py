"""Packages that own the same files: those that are known by name, which to keep, and how grave it is."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from envbuilder.cuda.packages import cuda_major_of_wheel, is_nvidia_wheel
from envbuilder.frameworks.tensorflow import names, overlap
from envbuilder.model.findings import Finding, Severity, finding
from envbuilder.model.specifiers import normalise, satisfies
from envbuilder.model.stack import ListedPackage
from envbuilder.system.parsing import package_toml

RIVALS_FILE = Path(__file__).parent / "data" / "rivals.toml"


class Rivals(NamedTuple):
    """Wheels of which any two clash. The data file explains the fields."""

    packages: Sequence[str]
    folder: str
    versions: str = ""

    def has(self, package: ListedPackage) -> bool:
        """Return whether a package is one of them. conda's are not: its names are labels on one set of files."""
        if package.manager == "conda" or package.name not in self.packages:
            return False
        return not self.versions or satisfies(package.version, self.versions)


class Clash(NamedTuple):
    """Packages that have different files under the same paths."""

    packages: Sequence[ListedPackage]  # the one to keep first
    where: str  # a folder or a file, as people are told
    is_only_headers: bool = False

    @property
    def names(self) -> list[str]:
        return [package.name for package in self.packages]

    @property
    def for_a_cuda(self) -> list[ListedPackage]:
        """Those of the packages that are NVIDIA's wheels for one major of CUDA."""
        return [package for package in self.packages if _names_its_cuda(package)]

    @property
    def mixes_cuda(self) -> bool:
        """Whether the packages are NVIDIA's, for several majors of CUDA."""
        return len({cuda_major_of_wheel(package.name) for package in self.for_a_cuda}) > 1

    @property
    def is_overlay(self) -> bool:
        """Whether one of NVIDIA's wheels is meant to lie over others that name no CUDA, which it still needs."""
        return self.for_a_cuda == [self.packages[0]] and all(map(is_nvidia_wheel, self.names))

    def as_finding(self, fix: str, *evidence: str) -> Finding:
        """Return the finding for it. It is an error where a GPU would be lost, or get another CUDA's library."""
        *others, last = map(title_of, self.packages)
        message = f"{', '.join(others)} and {last} own the same files"
        of_tensorflow = [package for package in self.packages if package.name in names.RIVAL_PACKAGES]
        if self.is_only_headers:
            return finding("files-shared", "note", f"{message}, which are only C headers", fix, *evidence)
        if self.mixes_cuda:
            message += ", so a framework would load a library of another CUDA"
            return finding("cuda-files-shared", "error", message, fix, *evidence)
        if len(of_tensorflow) > 1:
            severity: Severity = "error" if overlap.has_cpu_build(of_tensorflow) else "warning"
            message += "; the CPU package's may have won" if severity == "error" else ""
            return finding("packages-overlap", severity, message, fix, *evidence)
        return finding("files-shared", "warning", message, fix, *evidence)


def _names_its_cuda(package: ListedPackage) -> bool:
    return is_nvidia_wheel(package.name) and bool(cuda_major_of_wheel(package.name))


def title_of(package: ListedPackage) -> str:
    """Return a package's name and version, and its manager if that is conda."""
    return f"{package.name} {package.version}" + (" (conda)" if package.manager == "conda" else "")


@functools.cache
def known_rivals() -> list[Rivals]:
    """Return every known set of rivals."""
    listed = [Rivals(**row) for row in package_toml(RIVALS_FILE)["rivals"]]
    return [*listed, Rivals(overlap.BEST_TO_KEEP_FIRST, names.MODULE)]


def known_clashes(packages: Iterable[ListedPackage], favoured: Collection[str] = ()) -> list[Clash]:
    """Return the clashes that the names and versions of some packages give away."""
    normalised = [package._replace(name=normalise(package.name)) for package in packages]
    clashes = []
    for rivals in known_rivals():
        present = best_first({each.name: each for each in normalised if rivals.has(each)}.values(), favoured)
        if any(not overlap.are_one_build(present[0], other) for other in present[1:]):
            clashes.append(Clash(present, f"{rivals.folder}/"))
    return clashes


def best_first(packages: Iterable[ListedPackage], favoured: Collection[str] = ()) -> list[ListedPackage]:
    """Sort packages by whose copy of a file is kept.

    That is a wheel's, a favoured one's, the data's choice, NVIDIA's for one CUDA, and then the first by name.
    """

    def rank(package: ListedPackage) -> tuple[bool, bool, int, bool, str]:
        places = (rivals.packages.index(package.name) for rivals in known_rivals() if rivals.has(package))
        is_conda = package.manager == "conda"
        return is_conda, package.name not in favoured, next(places, 0), not _names_its_cuda(package), package.name

    return sorted(packages, key=rank)


def common_folder(first: ListedPackage, second: ListedPackage) -> str:
    """Return the folder that two known rivals each fill with a whole build of their own; empty for other packages."""
    return next((rivals.folder for rivals in known_rivals() if rivals.has(first) and rivals.has(second)), "")
