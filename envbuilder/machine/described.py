"""A machine that the user describes: by flags, or as a target in a manifest or a lock."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Container, Sequence
from typing import Any

from envbuilder.machine import drivers, names
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError, did_you_mean
from envbuilder.model.kinds import SYSTEMS, System
from envbuilder.model.versions import Driver, is_device_manager_version, parse_capability, parse_version, show

TARGET_KEYS = ("gpus", "driver", "max_cuda", "os", "arch", "glibc", "avx")


def parse_os(text: str, where: str = "") -> System:
    name = text.strip().lower().removesuffix("2")
    if name not in SYSTEMS:
        hint = did_you_mean(name, SYSTEMS, "choose linux, windows or wsl")
        raise InputError(f"unknown operating system {text!r}", where=where, hint=hint)
    return name


def describe(gpus: str | Sequence[str] = (), driver: str | None = None, os: str | None = None) -> Machine:
    """A machine of which only this much is known. Each GPU is a name or a compute capability."""
    machine = from_table(
        {"gpus": gpus if isinstance(gpus, str) else list(gpus), "driver": driver, "os": os}, lambda key: ""
    )
    return machine._replace(max_cuda=drivers.max_cuda(machine))


def from_table(table: Json, where: Callable[[str], str]) -> Machine:
    """`where` gives the file and line of a key."""

    def text(key: str) -> str | None:
        value = table.get(key)
        if isinstance(value, dict | list | bool):
            raise InputError(f"`{key}` must be text", where=where(key))
        return None if value is None else str(value)

    def gpus(key: str) -> tuple[Gpu, ...]:
        value = table.get(key) or []
        return tuple(_gpu(entry, where(key)) for entry in (value if isinstance(value, list) else [value]))

    driver, system, cuda, glibc = text("driver"), text("os"), text("max_cuda"), text("glibc")
    if not isinstance(table.get("avx"), bool | None):
        raise InputError("`avx` must be true or false", where=where("avx"))
    implied: System | None = "windows" if driver and is_device_manager_version(driver) else None
    return Machine(
        os=implied if system is None else parse_os(system, where("os")),
        gpus=gpus("gpus"),
        driver=None if driver is None else Driver.parse(driver, where("driver")),
        max_cuda=(*parse_version(cuda, "CUDA", "12.2", where("max_cuda")), 0)[:2] if cuda else None,
        arch=(text("arch") or "").lower() or None,
        glibc=parse_version(glibc, "glibc", "2.17", where("glibc")) if glibc else None,
        avx=table.get("avx"),
        hidden_gpus=gpus("hidden_gpus"),
    )


def _gpu(entry: Any, where: str) -> Gpu:
    if not isinstance(entry, dict):
        return names.parse_gpu(str(entry), where)
    entry = {key.lower(): value for key, value in entry.items()}
    refuse_unknown_keys(entry, ("name", "compute_capability", "memory_mib", "uuid", "driver_model"), lambda key: where)
    name, stated, memory = str(entry.get("name") or ""), entry.get("compute_capability"), entry.get("memory_mib")
    capability = parse_capability(str(stated)) if stated else names.capability_of(name)
    if (stated or not name) and not capability:
        raise InputError(f"{stated!r} is not a compute capability", where=where, hint='write it like "8.6"')
    label = name or f"compute capability {show(capability or ())}"
    return Gpu(label, capability, int(str(memory)) if re.fullmatch(r"[0-9]{1,9}", str(memory)) else None)


def refuse_unknown_keys(table: Json, known: Sequence[str], where: Callable[[str], str]) -> None:
    for key in table:
        if key not in known:
            hint = did_you_mean(key, known, f"the keys are {', '.join(known)}")
            raise InputError(f"unknown key {key!r}", where=where(key), hint=hint)


def to_table(machine: Machine) -> Json:
    """What a manifest or a lock records of a machine: only what can change the choice of a stack."""
    implied = drivers.cuda_of(machine.driver, machine.os) if machine.driver else None
    table = {
        "gpus": list(dict.fromkeys(names.spell(gpu) for gpu in machine.gpus if gpu.capability)),
        "driver": machine.driver and machine.driver.text,
        "max_cuda": show(machine.max_cuda) if machine.max_cuda and machine.max_cuda != implied else None,
        "os": machine.os,
        "arch": machine.arch if machine.arch != "x86_64" else None,
        "glibc": machine.glibc and show(machine.glibc),
        "avx": False if machine.avx is False else None,
    }
    return {key: value for key, value in table.items() if value is not None}


def slug(machine: Machine) -> str:
    """A short name for a target, such as rtx-3060-windows."""
    words = re.findall(r"[a-z\d]+", "-".join(dict.fromkeys(gpu.name for gpu in machine.gpus)).lower())
    words = [word for word in words if word not in ("nvidia", "geforce", "tesla", "compute")][:5] or ["any-gpu"]
    return "-".join(words + ([machine.os] if machine.os and machine.os != "linux" else []))[:56]


def free_name(name: str, taken: Container[str]) -> str:
    numbered = (f"{name}-{number}" for number in itertools.count(2))
    return next(key for key in itertools.chain([name], numbered) if key not in taken)


def add_kind(kinds: dict[str, Machine], name: str, machine: Machine) -> str:
    """File `machine` under `name`, numbered if a different machine has that, unless its like is there already."""
    for known, other in kinds.items():
        if to_table(other) == to_table(machine) and {g.name for g in other.gpus} == {g.name for g in machine.gpus}:
            return known
    free = free_name(name, kinds)
    kinds[free] = machine
    return free
