"""A machine that the user describes: by flags, as a manifest's target, or in a file."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Any

from envbuilder.machine import drivers, names
from envbuilder.machine.model import MACHINE_FORMAT, Gpu, Machine
from envbuilder.model.codes import CODES
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError, NewerFormatError, TooLargeError, did_you_mean
from envbuilder.model.findings import SEVERITIES, Finding
from envbuilder.model.kinds import SYSTEMS
from envbuilder.model.versions import Driver, is_device_manager_version, parse_capability, parse_version, show
from envbuilder.system.textio import locate, name_of, parse_json, read_text

TARGET_KEYS = ("gpus", "driver", "max_cuda", "os", "arch", "glibc", "avx")


def parse_os(text: str, where: str = "") -> str:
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
    implied = "windows" if driver and is_device_manager_version(driver) else None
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
    _refuse_unknown(entry, ("name", "compute_capability", "memory_mib", "uuid", "driver_model"), lambda key: where)
    name, stated, memory = str(entry.get("name") or ""), entry.get("compute_capability"), entry.get("memory_mib")
    capability = parse_capability(str(stated)) if stated else names.capability_of(name)
    if (stated or not name) and not capability:
        raise InputError(f"{stated!r} is not a compute capability", where=where, hint='write it like "8.6"')
    label = name or f"compute capability {show(capability or ())}"
    return Gpu(label, capability, int(str(memory)) if re.fullmatch(r"[0-9]{1,9}", str(memory)) else None)


def _refuse_unknown(table: Json, known: Sequence[str], where: Callable[[str], str]) -> None:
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


def read_machine_file(path: Path) -> dict[str, Machine]:
    """The machines in a file; `-` is standard input."""
    try:
        text = read_text(path)
    except TooLargeError as error:
        from envbuilder.machine.kubernetes import LABELS_QUERY

        error.hint = f"for a large Kubernetes cluster, ask only for the labels: {LABELS_QUERY}"
        raise
    return read_machines(text, name_of(path))


# The short Kubernetes query prints each node's labels as a JSON object on one line. A whole node has "metadata".
_LABELS_ON_ONE_LINE = r'\s*\{(?![^\n]*"metadata")[^\n]*"(kubernetes\.io|nvidia\.com)/[^\n]*\}'


def read_machines(text: str, where: str) -> dict[str, Machine]:
    """`detect --json` output, `kubectl get nodes -o json`, or pasted text. Clusters give several machines."""
    # JSON as it comes out of a chat or a wiki: in a code fence, or under a comment.
    text = re.sub(r"(?m)^(```\w*|(#|//).*)$", "", text) if '"gpus"' in text or '"items"' in text else text
    if re.match(_LABELS_ON_ONE_LINE, text):
        from envbuilder.machine.kubernetes import read_label_lines

        return read_label_lines(text, where)
    if re.match(r'\s*(<{7}.*\s*)?\{\s*("|\}|<{7})', text):
        document = parse_json(text, where)
        if document.get("kind") in ("List", "NodeList", "Node"):
            from envbuilder.machine.kubernetes import read_nodes

            return read_nodes(document, where)
        machines = document.get("machines")
        if isinstance(machines, dict) and machines and all(isinstance(m, dict) for m in machines.values()):
            return {name: _from_json(entry, text, where) for name, entry in machines.items()}
        machine = _from_json(document, text, where)
    else:
        from envbuilder.machine.text import read_machine
        from envbuilder.system.pasted import Pasted

        machine = read_machine(Pasted(text))
        if not (machine.gpus or machine.driver or machine.findings):
            hint = "give the output of nvidia-smi, deviceQuery or `envbuilder detect --json`, or a TensorFlow log"
            raise InputError("no GPU or driver is named in this text", where=where, hint=hint)
    return {slug(machine): machine}


def _from_json(document: Json, text: str, where: str) -> Machine:
    document = {key.lower(): value for key, value in document.items()}
    if str(document.get("version", MACHINE_FORMAT)) != str(MACHINE_FORMAT):
        raise NewerFormatError(
            "machine file", document["version"], MACHINE_FORMAT, where=locate(text, where, "version")
        )
    known = (*TARGET_KEYS, "version", "hidden_gpus", "findings", "files")
    _refuse_unknown(document, known, lambda key: locate(text, where, key))
    machine = from_table(document, lambda key: locate(text, where, key))
    stored = document.get("findings")
    kept = [
        Finding(item["code"], CODES[item["code"]][0], item["severity"], str(item.get("message")), str(item.get("fix")))
        for item in (stored if isinstance(stored, list) else [])
        if isinstance(item, dict) and str(item.get("code")) in CODES and item.get("severity") in SEVERITIES
    ]
    return machine._replace(findings=tuple(dict.fromkeys([*kept, *names.unsettled(machine.gpus)])))
