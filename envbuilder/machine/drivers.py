"""Look-ups in data/drivers.toml: which CUDA and PTX a driver has, and which drivers a GPU generation has."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any, NamedTuple

from envbuilder.machine.model import Machine
from envbuilder.model.versions import Driver, Numbers, at_least, numbers
from envbuilder.system.textio import package_toml


class GpuGeneration(NamedTuple):
    name: str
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


def _for_os(linux: str, windows: str, os: str | None) -> Driver:
    """WSL2 runs on the Windows driver. For an unknown system, the lower number."""
    text = windows if os in ("windows", "wsl") else linux if os else min(linux, windows, key=numbers)
    return Driver(numbers(text), text)


@functools.cache
def cuda_releases(os: str | None) -> list[tuple[Numbers, Driver, Numbers]]:
    """Each CUDA version, its first driver, and that driver's PTX ISA."""
    return [(numbers(cuda), _for_os(a, b, os), numbers(isa)) for cuda, a, b, isa in _data()["cuda"]]


@functools.cache
def cuda_of(driver: Driver, os: str | None) -> Numbers | None:
    return max((cuda for cuda, first, _ in cuda_releases(os) if at_least(driver.parts, first.parts)), default=None)


def max_cuda(machine: Machine) -> Numbers | None:
    """What the driver said, else what the table says of it."""
    return machine.max_cuda or (cuda_of(machine.driver, machine.os) if machine.driver else None)


@functools.cache
def isa_of(cuda: Numbers) -> Numbers:
    return max((isa for version, _, isa in cuda_releases(None) if version <= cuda), default=(0, 0))


def first_driver_for_isa(isa: Numbers, os: str | None) -> Driver | None:
    return next((driver for _, driver, known in cuda_releases(os) if known >= isa), None)


@functools.cache
def floor(cuda: Numbers, os: str | None) -> Driver | None:
    """The oldest driver that runs this toolkit's SASS."""
    own = next((driver for version, driver, _ in cuda_releases(os) if version == cuda[:2]), None)
    if shared := _data()["floors"].get(str(cuda[0])):
        return min(filter(None, [own, _for_os(shared[0], shared[1], os)]))
    return own


@functools.cache
def generation(capability: Numbers) -> GpuGeneration:
    row = [row for row in _data()["generations"] if numbers(row["from"]) <= max(capability, (1, 0))][-1]
    last_cuda = numbers(row.get("last_cuda", "")) or None
    return GpuGeneration(
        row["name"], numbers(row["cuda"]), last_cuda, row["driver"], row.get("last_driver"), row.get("dropped")
    )


def last_driver(machine: Machine) -> int | None:
    """The last driver branch that serves all the machine's GPUs; None while they are all still supported."""
    return min(filter(None, (generation(g.capability).last_driver for g in machine.gpus if g.capability)), default=None)
