"""Look-ups in data/drivers.toml: which CUDA and PTX a driver has, and which drivers a GPU generation has."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any, NamedTuple

from envbuilder.machine.model import Machine
from envbuilder.model.kinds import System
from envbuilder.model.versions import Driver, Numbers, at_least, numbers
from envbuilder.system.textio import package_toml


class GpuGeneration(NamedTuple):
    name: str
    first_capability: Numbers
    first_cuda: Numbers
    last_cuda: Numbers | None
    first_driver: int
    last_driver: int | None
    dropped: int | None


@functools.cache
def _data() -> dict[str, Any]:
    return package_toml(Path(__file__).parent / "data" / "drivers.toml")


def source() -> str:
    return f"documented: {_data()['source']}"


def _for_os(linux: str, windows: str, os: System | None) -> Driver:
    """WSL2 runs on the Windows driver. For an unknown system, the lower number."""
    text = windows if os in ("windows", "wsl") else linux if os else min(linux, windows, key=numbers)
    return Driver(numbers(text), text)


@functools.cache
def cuda_releases(os: System | None) -> list[tuple[Numbers, Driver, Numbers]]:
    """Each CUDA version, its first driver, and that driver's PTX ISA."""
    return [(numbers(cuda), _for_os(a, b, os), numbers(isa)) for cuda, a, b, isa in _data()["cuda"]]


@functools.cache
def cuda_of(driver: Driver, os: System | None) -> Numbers | None:
    return max((cuda for cuda, first, _ in cuda_releases(os) if at_least(driver.parts, first.parts)), default=None)


def max_cuda(machine: Machine) -> Numbers | None:
    """What the driver said, else what the table says of it."""
    return machine.max_cuda or (cuda_of(machine.driver, machine.os) if machine.driver else None)


@functools.cache
def isa_of(cuda: Numbers) -> Numbers:
    return max((isa for version, _, isa in cuda_releases(None) if version <= cuda), default=(0, 0))


def first_driver_for_isa(isa: Numbers, os: System | None) -> Driver | None:
    return next((driver for _, driver, known in cuda_releases(os) if known >= isa), None)


@functools.cache
def floor(cuda: Numbers, os: System | None) -> Driver | None:
    """The oldest driver that runs this toolkit's SASS."""
    own = next((driver for version, driver, _ in cuda_releases(os) if version == cuda[:2]), None)
    if shared := _data()["floors"].get(str(cuda[0])):
        return min(filter(None, [own, _for_os(shared[0], shared[1], os)]))
    return own


@functools.cache
def generations() -> list[GpuGeneration]:
    """Return every GPU generation, in the order of compute capabilities."""
    return [
        GpuGeneration(
            name=row["name"],
            first_capability=numbers(row["from"]),
            first_cuda=numbers(row["cuda"]),
            last_cuda=numbers(row.get("last_cuda", "")) or None,
            first_driver=row["driver"],
            last_driver=row.get("last_driver"),
            dropped=row.get("dropped"),
        )
        for row in _data()["generations"]
    ]


@functools.cache
def generation(capability: Numbers) -> GpuGeneration:
    """Return the generation that a compute capability belongs to."""
    begun = [each for each in generations() if each.first_capability <= capability]
    return begun[-1] if begun else generations()[0]


def last_driver(machine: Machine) -> int | None:
    """The last driver branch that serves all the machine's GPUs; None while they are all still supported."""
    return min(filter(None, (generation(g.capability).last_driver for g in machine.gpus if g.capability)), default=None)


def knows_cuda(cuda: Numbers) -> bool:
    """Return whether the table has this CUDA release, or any release of a bare major."""
    return any(known[: len(cuda)] == cuda[:2] for known, _, _ in cuda_releases(None))
