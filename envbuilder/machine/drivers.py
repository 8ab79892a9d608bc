"""Look-ups in data/drivers.toml: which CUDA and PTX a driver has, and which drivers a GPU generation has."""

import functools
from pathlib import Path
from typing import NamedTuple

from envbuilder.machine.model import Machine
from envbuilder.model.documents import Json
from envbuilder.model.kinds import System
from envbuilder.model.versions import Driver, Numbers, at_least, numbers
from envbuilder.system.textio import package_toml

_NO_ISA = (0, 0)


class CudaRelease(NamedTuple):
    version: Numbers
    first_driver: Driver  # the first that reports this version
    isa: Numbers  # the newest PTX that this driver compiles


class GpuGeneration(NamedTuple):
    """The GPUs of one architecture, such as Pascal, and the toolkits and driver branches that serve them."""

    name: str
    first_capability: Numbers
    first_cuda: Numbers
    last_cuda: Numbers | None
    first_driver: int
    last_driver: int | None
    dropped: int | None  # the first branch that does not serve them


class _Table(NamedTuple):
    """The content of drivers.toml. Each driver is given for Linux, and then for Windows."""

    citation: str
    cuda: list[tuple[str, str, str, str]]  # a release, its first drivers, and its PTX ISA
    floors: dict[int, tuple[str, str]]  # by CUDA's major
    generations: list[GpuGeneration]


@functools.cache
def _table() -> _Table:
    document = package_toml(Path(__file__).parent / "data" / "drivers.toml")
    return _Table(
        citation=document["source"],
        cuda=document["cuda"],
        floors={int(major): row for major, row in document["floors"].items()},
        generations=[_parse_generation(row) for row in document["generations"]],
    )


def _parse_generation(row: Json) -> GpuGeneration:
    return GpuGeneration(
        name=row["name"],
        first_capability=numbers(row["from"]),
        first_cuda=numbers(row["cuda"]),
        last_cuda=numbers(row.get("last_cuda", "")) or None,
        first_driver=row["driver"],
        last_driver=row.get("last_driver"),
        dropped=row.get("dropped"),
    )


def citation() -> str:
    """Return where the table's facts come from, as a line of evidence."""
    return f"documented: {_table().citation}"


def _driver_for(os: System | None, on_linux: str, on_windows: str) -> Driver:
    """Return the one of two drivers that applies to a system; for an unknown system, the lower."""
    if not os:
        text = min(on_linux, on_windows, key=numbers)
    elif os in ("windows", "wsl"):  # WSL2 runs on the Windows driver
        text = on_windows
    else:
        text = on_linux
    return Driver(numbers(text), text)


@functools.cache
def cuda_releases(os: System | None) -> list[CudaRelease]:
    """Return every CUDA release, the oldest first."""
    return [
        CudaRelease(numbers(version), _driver_for(os, on_linux, on_windows), numbers(isa))
        for version, on_linux, on_windows, isa in _table().cuda
    ]


@functools.cache
def cuda_of(driver: Driver, os: System | None) -> Numbers | None:
    """Return the CUDA version that a driver reports; None if it is older than the table."""
    reached = [release for release in cuda_releases(os) if at_least(driver.parts, release.first_driver.parts)]
    return max((release.version for release in reached), default=None)


def max_cuda(machine: Machine) -> Numbers | None:
    """Return the newest CUDA that a machine's driver runs: what the driver said, or else what the table says of it."""
    if machine.max_cuda:
        return machine.max_cuda
    return cuda_of(machine.driver, machine.os) if machine.driver else None


@functools.cache
def isa_of(cuda: Numbers) -> Numbers:
    """Return the newest PTX ISA that a driver of this CUDA version compiles."""
    return max((release.isa for release in cuda_releases(None) if release.version <= cuda), default=_NO_ISA)


def first_driver_for_isa(isa: Numbers, os: System | None) -> Driver | None:
    """Return the oldest driver that compiles PTX of this ISA."""
    return next((release.first_driver for release in cuda_releases(os) if release.isa >= isa), None)


@functools.cache
def floor(cuda: Numbers, os: System | None) -> Driver | None:
    """Return the oldest driver that runs this toolkit's machine code (SASS).

    From CUDA 11, all the releases of one major share a floor, which can be far below a release's own first driver.
    """
    own = next((release.first_driver for release in cuda_releases(os) if release.version == cuda[:2]), None)
    of_major = _floor_of_major(cuda[0], os)
    if own and of_major:
        return min(own, of_major)
    return own or of_major


def _floor_of_major(major: int, os: System | None) -> Driver | None:
    row = _table().floors.get(major)
    if not row:
        return None
    on_linux, on_windows = row
    return _driver_for(os, on_linux, on_windows)


def generations() -> list[GpuGeneration]:
    """Return every GPU generation, in the order of compute capabilities."""
    return _table().generations


@functools.cache
def generation(capability: Numbers) -> GpuGeneration:
    """Return the generation that a compute capability belongs to."""
    begun = [each for each in generations() if each.first_capability <= capability]
    return begun[-1] if begun else generations()[0]


def last_driver(machine: Machine) -> int | None:
    """Return the last driver branch that serves all the machine's GPUs; None while they are all still supported."""
    branches = [generation(gpu.capability).last_driver for gpu in machine.gpus if gpu.capability]
    return min(filter(None, branches), default=None)


@functools.cache
def knows_cuda(cuda: Numbers) -> bool:
    """Return whether the table has this CUDA release, or any release of a bare major."""
    return any(release.version[: len(cuda)] == cuda[:2] for release in cuda_releases(None))
