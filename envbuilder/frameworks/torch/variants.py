"""The builds on PyTorch's own index, such as 2.14.1+cu126. They are known from documents, and none was scanned."""

import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from envbuilder.catalog.model import Build, GpuCode
from envbuilder.cuda.packages import cudnn_wheel, is_bound_to_cuda
from envbuilder.frameworks.cpu_releases import cpu_releases
from envbuilder.frameworks.torch import names
from envbuilder.model.documents import Json
from envbuilder.model.kinds import Platform
from envbuilder.model.versions import numbers, show
from envbuilder.system.parsing import package_toml

_TABLE = Path(__file__).parent / "data" / "variants.toml"
_ONLY_FOR_LINUX = ("triton",)
# From these releases on, a build asks for NVIDIA's wheels. Earlier ones hold the libraries, as all do on Windows.
_FIRST_WITH_WHEELS = {"linux-64": (2, 2), "linux-aarch64": (2, 9)}
_GLIBC_ON_ARM = (2, 28)


def documented_builds(on_pypi: Iterable[Build]) -> list[Build]:
    """Return the index's builds of these releases. Each takes what is not documented from its twin for x86-64."""
    twins = [build for build in on_pypi if build.platform == "linux-64" and not build.variant]
    builds: list[Build] = []
    for row in _table()["variants"]:
        first, _, last = row["torch"].partition(" to ")
        oldest, newest = numbers(first), numbers(last or first)
        builds += [build for twin in twins if oldest <= twin.minor <= newest for build in _builds_in(row, twin)]
    return builds


@functools.cache
def _table() -> Json:
    return package_toml(_TABLE)


def _builds_in(row: Json, twin: Build) -> Iterator[Build]:
    cuda = numbers(row["cuda"])
    version = f"{twin.version}+cu{cuda[0]}{cuda[1]}"
    for platform, sass in row["sass"].items():
        glibc = _GLIBC_ON_ARM if platform == "linux-aarch64" else numbers(row.get("glibc", "")) or twin.glibc
        yield twin._replace(
            version=version,
            platform=platform,
            grade="documented",
            origin=_table()["sources"][row["source"]],
            patches={version: _pythons_on(platform).get(twin.version, twin.patches[twin.version])},
            code=GpuCode(tuple(_table()["sass"][sass].split())),
            cuda=cuda,
            cudnn=numbers(row.get("cudnn", "")) or twin.cudnn,
            requires=_requirements(row, twin, platform),
            glibc=() if platform == "win-64" else glibc,
            inherits="",
        )


@functools.cache
def _pythons_on(platform: Platform) -> dict[str, list[str]]:
    """Return the Pythons that PyPI has each release for on a platform where its builds are not the twins."""
    if platform == "linux-64":
        return {}
    return {release.version: list(map(show, release.pythons)) for release in cpu_releases(names.FRAMEWORK, platform)}


def _requirements(row: Json, twin: Build, platform: Platform) -> tuple[str, ...]:
    asked = _without_cuda(twin.requires, platform == "win-64")
    if "cudnn" in row and platform in _FIRST_WITH_WHEELS and twin.minor >= _FIRST_WITH_WHEELS[platform]:
        return (*asked, f"{cudnn_wheel(numbers(row['cuda'])[0])}=={row['cudnn']}")
    return asked


@functools.cache
def _without_cuda(requires: tuple[str, ...], is_for_windows: bool) -> tuple[str, ...]:
    return tuple(requirement for requirement in requires if _is_kept(requirement, is_for_windows))


@functools.cache
def _is_kept(requirement: str, is_for_windows: bool) -> bool:
    name, *_ = re.split(r"[^\w.-]", requirement, maxsplit=1)
    return not is_bound_to_cuda(name) and not (is_for_windows and name in _ONLY_FOR_LINUX)
