"""The short names under which machines are listed and saved as targets."""

import re
from collections.abc import Container

from envbuilder.machine.described import to_table
from envbuilder.machine.model import Machine

LONGEST_NAME = 56  # before `free_name` adds a number
_CPU_NAMES = {"linux-64": "cpu", "win-64": "cpu-windows", "linux-aarch64": "cpu-aarch64", "osx-arm64": "mac"}
_MOST_WORDS = 5
_WORDS_LEFT_OUT = ("nvidia", "geforce", "tesla", "compute")


def slug(machine: Machine) -> str:
    """Return a short name for a machine, such as rtx-3060-windows."""
    if machine.is_cpu_only:
        return _CPU_NAMES[machine.platform]
    gpu_names = " ".join(dict.fromkeys(gpu.name for gpu in machine.gpus))
    words = [word for word in re.findall(r"[a-z\d]+", gpu_names.lower()) if word not in _WORDS_LEFT_OUT]
    words = words[:_MOST_WORDS] or ["any-gpu"]
    if machine.os and machine.os != "linux":
        words.append(machine.os)
    return "-".join(words)[:LONGEST_NAME]


def free_name(name: str, taken: Container[str]) -> str:
    """Return `name`, or the first of name-2, name-3 and so on that is not taken."""
    free = name
    number = 1
    while free in taken:
        number += 1
        free = f"{name}-{number}"
    return free


def add_kind(kinds: dict[str, Machine], name: str, machine: Machine) -> str:
    """Add a machine to `kinds`, unless its like is there already, and return the name that it has there."""
    for known_name, known in kinds.items():
        if _are_alike(known, machine):
            return known_name
    name = free_name(name, kinds)
    kinds[name] = machine
    return name


def _are_alike(first: Machine, second: Machine) -> bool:
    """Return whether two machines make the same target. A table leaves out unidentified GPUs, so names count too."""
    have_same_names = {gpu.name for gpu in first.gpus} == {gpu.name for gpu in second.gpus}
    return have_same_names and to_table(first) == to_table(second)
