"""A machine that the user describes: by flags, or as a target in a manifest or a lock."""

import re
from collections.abc import Callable, Sequence
from typing import Final, Literal, TypedDict

from envbuilder.machine import drivers, names
from envbuilder.machine.model import COMPUTE_MODES, NAMELESS, Gpu, Machine, standard_arch
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError, did_you_mean
from envbuilder.model.kinds import SYSTEMS, System
from envbuilder.model.versions import Driver, Numbers, is_device_manager_version, parse_capability, parse_version, show

TARGET_KEYS = ("gpus", "driver", "max_cuda", "os", "arch", "glibc", "avx", "nvml")
NO_GPU: Final = "none"
# The processors that a CPU target can have, the usual one first.
_CPU_ARCHES: dict[System, tuple[str, ...]] = {
    "linux": ("x86_64", "aarch64"),
    "wsl": ("x86_64", "aarch64"),
    "windows": ("x86_64",),
    "macos": ("aarch64",),
}
_GPU_KEYS = (
    *("name", "compute_capability", "memory_mib", "uuid", "driver_model"),
    *("used_mib", "multiprocessors", "vmm", "compute_mode"),
)

# Gives the file and line of a key, for an error about it.
PlaceOfKey = Callable[[str], str]


def describe(
    gpus: str | Sequence[str] = (), driver: str | None = None, os: str | None = None, arch: str | None = None
) -> Machine:
    """Return a machine of which only this much is known. Each GPU is a name or a compute capability, or "none"."""
    table = {"gpus": gpus if isinstance(gpus, str) else list(gpus), "driver": driver, "os": os, "arch": arch}
    machine = from_table(table, lambda key: "")
    return machine._replace(max_cuda=drivers.max_cuda(machine))


def from_table(table: Json, where: PlaceOfKey) -> Machine:
    """Parse a machine from a table with the `TARGET_KEYS`, any of which may be missing."""
    driver = _text_at(table, "driver", where)
    system = _text_at(table, "os", where)
    max_cuda = _text_at(table, "max_cuda", where)
    glibc = _text_at(table, "glibc", where)
    is_cpu_only = _says_no_gpu(table, where)
    machine = Machine(
        os=_system_implied_by(driver) if system is None else parse_os(system, where("os")),
        gpus=() if is_cpu_only else _gpus_at(table, "gpus", where),
        driver=None if driver is None else Driver.parse(driver, where("driver")),
        max_cuda=_parse_max_cuda(max_cuda, where("max_cuda")) if max_cuda else None,
        arch=standard_arch((_text_at(table, "arch", where) or "").lower()) or None,
        glibc=parse_version(glibc, "glibc", "2.17", where("glibc")) if glibc else None,
        avx=_truth_at(table, "avx", where),
        has_nvml=_truth_at(table, "nvml", where),
        hidden_gpus=_gpus_at(table, "hidden_gpus", where),
    )
    is_mac = machine.os == "macos" and not machine.gpus and not machine.driver
    return _as_cpu_target(machine, where) if is_cpu_only or is_mac else machine


def _says_no_gpu(table: Json, where: PlaceOfKey) -> bool:
    """Return whether the table says, in so many words, that the machine is to do without a GPU."""
    value = table.get("gpus")
    words = [str(each).strip().lower() for each in (value if isinstance(value, list) else [value or ""])]
    if NO_GPU in words and (len(words) > 1 or table.get("driver")):
        raise InputError(f"{NO_GPU!r} goes with no other GPU and no driver", where=where("gpus"))
    return NO_GPU in words or table.get("cpu_only") is True


def _as_cpu_target(machine: Machine, where: PlaceOfKey) -> Machine:
    """Return the machine as a CPU target, if its system and its processor have builds."""
    system = machine.os or "linux"
    usual, *others = _CPU_ARCHES[system]
    if machine.arch not in (None, usual, *others):
        hint = f"on {system}, choose {' or '.join([usual, *others])}"
        raise InputError(f"a CPU target cannot be {system} on {machine.arch}", where=where("arch"), hint=hint)
    return machine._replace(os=system, arch=machine.arch or usual, is_cpu_only=True)


class TargetTable(TypedDict, total=False):
    """A machine as a manifest or a lock spells it."""

    gpus: list[str] | Literal["none"]
    driver: str
    max_cuda: str
    os: System
    arch: str
    glibc: str
    avx: bool
    nvml: bool


def to_table(machine: Machine) -> TargetTable:
    """Return what a manifest or a lock records of a machine: only what can change the choice of a stack."""
    table: TargetTable = {"gpus": NO_GPU if machine.is_cpu_only else spell_gpus(machine.gpus)}
    implied_cuda = None
    if machine.driver:
        table["driver"] = machine.driver.text
        implied_cuda = drivers.cuda_of(machine.driver, machine.os)
    if machine.max_cuda and machine.max_cuda != implied_cuda:
        table["max_cuda"] = show(machine.max_cuda)
    if machine.os:
        table["os"] = machine.os
    if machine.arch and machine.arch != "x86_64":
        table["arch"] = machine.arch
    if machine.glibc:
        table["glibc"] = show(machine.glibc)
    if machine.avx is False:
        table["avx"] = False
    if machine.has_nvml is False:
        table["nvml"] = False
    return table


def spell_gpus(gpus: Sequence[Gpu]) -> list[str]:
    """Return the text of each kind of identified GPU. Their sizes matter only where they differ."""
    if len({gpu.multiprocessors for gpu in gpus}) == 1:
        gpus = [gpu._replace(multiprocessors=None) for gpu in gpus]
    return list(dict.fromkeys(names.spell(gpu) for gpu in gpus if gpu.capability))


def needs_second_format(table: TargetTable) -> bool:
    """Return whether a target says something that a manifest's first format has no way to."""
    return "nvml" in table or table["gpus"] == NO_GPU or any(map(names.has_traits, table["gpus"]))


def refuse_unknown_keys(table: Json, known: Sequence[str], where: PlaceOfKey) -> None:
    for key in table:
        if key not in known:
            hint = did_you_mean(key, known, f"the keys are {', '.join(known)}")
            raise InputError(f"unknown key {key!r}", where=where(key), hint=hint)


def parse_os(text: str, where: str = "") -> System:
    """Parse the name of a system, in any case. WSL2 is "wsl"."""
    name = text.strip().lower().removesuffix("2")
    if name not in SYSTEMS:
        hint = did_you_mean(name, SYSTEMS, "choose linux, windows, wsl or macos")
        raise InputError(f"unknown operating system {text!r}", where=where, hint=hint)
    return name


def _system_implied_by(driver: str | None) -> System | None:
    return "windows" if driver and is_device_manager_version(driver) else None


def _parse_max_cuda(text: str, where: str) -> Numbers:
    """Parse a CUDA version into just a major and a minor, as a driver reports it: 12 is 12.0."""
    version = parse_version(text, "CUDA", "12.2", where)
    return (*version, 0) if len(version) == 1 else version[:2]


def _text_at(table: Json, key: str, where: PlaceOfKey) -> str | None:
    """Return a key's value as text. A number is taken too, since `driver = 550` is a natural thing to write."""
    value = table.get(key)
    if isinstance(value, dict | list | bool):
        raise InputError(f"`{key}` must be text", where=where(key))
    return None if value is None else str(value)


def _truth_at(table: Json, key: str, where: PlaceOfKey) -> bool | None:
    value = table.get(key)
    if not isinstance(value, bool | None):
        raise InputError(f"`{key}` must be true or false", where=where(key))
    return value


def _count_at(table: Json, key: str) -> int | None:
    text = str(table.get(key))
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None


def _gpus_at(table: Json, key: str, where: PlaceOfKey) -> tuple[Gpu, ...]:
    """Parse a key's GPUs: one or a list, each as text or as a table."""
    value = table.get(key) or []
    gpus = []
    for entry in value if isinstance(value, list) else [value]:
        if isinstance(entry, dict):
            gpus.append(_gpu_from_table(entry, where(key)))
        else:
            gpus.append(names.parse_gpu(str(entry), where(key)))
    return tuple(gpus)


def _gpu_from_table(table: Json, where: str) -> Gpu:
    """Parse a GPU as `detect --json` writes it. Its capability may be unknown, provided that it has a name."""
    table = {key.lower(): value for key, value in table.items()}
    refuse_unknown_keys(table, _GPU_KEYS, lambda key: where)
    name = str(table.get("name") or "")
    stated = table.get("compute_capability")
    capability = parse_capability(str(stated)) if stated else names.capability_of(name)
    if not capability and (stated or not name):
        raise InputError(f"{stated!r} is not a compute capability", where=where, hint='write it like "8.6"')
    has_vmm = _truth_at(table, "vmm", lambda key: where)
    return Gpu(
        name or f"{NAMELESS} {show(capability or ())}",
        capability,
        memory_mib=_count_at(table, "memory_mib"),
        used_mib=_count_at(table, "used_mib"),
        multiprocessors=_count_at(table, "multiprocessors"),
        has_vmm=names.vmm_implied_by(name) if has_vmm is None else has_vmm,
        compute_mode=next((mode for mode in COMPUTE_MODES if mode == table.get("compute_mode")), None),
    )
