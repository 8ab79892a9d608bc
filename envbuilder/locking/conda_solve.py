"""Resolve the conda part with rattler, for the target's system rather than for this one's."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from packaging.version import InvalidVersion, Version

from envbuilder.locking.lockfile import LockedPackage
from envbuilder.locking.pip_solve import PipTarget
from envbuilder.model.specifiers import normalise
from envbuilder.model.versions import Numbers, show
from envbuilder.registry.conda import ask_rattler
from envbuilder.registry.settings import Settings

# The commonest packages whose name on conda-forge is not their name on PyPI.
_PYPI_NAMES = {
    "python-flatbuffers": "flatbuffers",
    "matplotlib-base": "matplotlib",
    "msgpack-python": "msgpack",
    "py-opencv": "opencv-python",
    "pytables": "tables",
    "pytorch": "torch",
    "python-tzdata": "tzdata",
    "python-graphviz": "graphviz",
    "brotli-python": "brotli",
}
# conda's pip brings these along; where pip's side wants other versions, it may replace them.
_TOOLS = ("pip", "setuptools", "wheel", "packaging")


def virtual_packages(target: PipTarget, cuda: Numbers) -> list[tuple[str, str, str]]:
    common = [("__cuda", show(cuda), "0"), ("__archspec", "1", "x86_64")]
    if target.platform == "win-64":
        return [*common, ("__win", "10", "0")]
    return [*common, ("__unix", "0", "0"), ("__linux", "3.10", "0"), ("__glibc", show(target.glibc), "0")]


def solve_conda(
    specs: list[str],
    bounds: Mapping[str, str],
    channels: Sequence[str],
    target: PipTarget,
    cuda: Numbers,
    keep: Sequence[LockedPackage],
    settings: Settings,
) -> list[LockedPackage]:
    conda_names = {pypi: conda for conda, pypi in _PYPI_NAMES.items()} | {"ml-dtypes": "ml_dtypes"}
    records = ask_rattler(
        "solve",
        settings,
        specs=specs,
        constraints=[f"{conda_names.get(name, name)} {spec}" for name, spec in bounds.items() if name not in _TOOLS],
        channels=[settings.channel_url(channel) for channel in channels],
        platform=target.platform,
        virtual=virtual_packages(target, cuda),
        keep={package.name: package.filename for package in keep},
    )
    return [
        LockedPackage("conda", r["name"], r["version"], r["url"], r["sha256"], r["md5"], tuple(r["depends"]), r["size"])
        for r in records
    ]


def _is_final_release(version: str) -> bool:
    """Whether pip would read a conda version as the same release. It takes 2024a, for one, to be an alpha."""
    try:
        return not Version(version).is_prerelease
    except InvalidVersion:
        return False


def python_packages(packages: Sequence[LockedPackage]) -> dict[str, str]:
    """The versions of the Python distributions that conda installs, by their names on PyPI."""
    return {
        _PYPI_NAMES.get(package.name, normalise(package.name)): package.version
        for package in packages
        if any(re.match(r"python( |$)", spec) for spec in package.depends)
        and package.name not in (*_TOOLS, "python_abi")
        and _is_final_release(package.version)
    }
