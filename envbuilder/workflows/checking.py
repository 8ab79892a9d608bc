"""`check`: judge a combination, or the one that a file would install."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from envbuilder.catalog.loader import load
from envbuilder.catalog.model import Catalog
from envbuilder.machine.model import Machine
from envbuilder.machine.source import MachineSource
from envbuilder.model.errors import InputError
from envbuilder.model.findings import Finding, finding, verdict, worst_first
from envbuilder.model.versions import parse_cuda, parse_cudnn
from envbuilder.selection.candidates import parse_python, parse_source
from envbuilder.selection.identify import identify
from envbuilder.selection.rules import judge
from envbuilder.selection.stack import Stack
from envbuilder.system.textio import read_text


class Verdict(NamedTuple):
    stack: Stack
    findings: list[Finding]

    @property
    def verdict(self) -> str:
        return verdict(self.findings)

    def to_json(self) -> dict[str, Any]:
        return {"verdict": self.verdict, "pins": self.stack.pins(), "findings": [f.to_json() for f in self.findings]}


def parse_stack(tf: str | None, cuda: str | None, cudnn: str | None, python: str | None, source: str | None) -> Stack:
    from packaging.version import InvalidVersion, Version

    try:
        version = (
            None if tf is None else str(Version(tf.strip().removeprefix("==").removesuffix(".x").removesuffix(".*")))
        )
    except InvalidVersion:
        raise InputError(f"{tf!r} is not a TensorFlow version", hint="write it like 2.10 or 2.10.1") from None
    return Stack(
        version,
        None if python is None else parse_python(python),
        None if cuda is None else parse_cuda(cuda),
        None if cudnn is None else parse_cudnn(cudnn),
        None if source is None else "custom" if source.lower() in ("source", "custom") else parse_source(source),
    )


def _findings(machines: Iterable[Machine], stack: Stack, catalog: Catalog) -> Iterator[Finding]:
    for machine in machines:
        yield from (item for item in machine.findings if item.severity != "note")
        yield from judge(machine._replace(gpus=machine.gpus or machine.hidden_gpus), stack, catalog)
        if not (machine.gpus or machine.hidden_gpus):
            yield finding("gpu-not-checked", "note", "no GPU was given or found, so none was checked", "give --gpu")


def check_stack(site: MachineSource, stack: Stack) -> Verdict:
    if not (stack.tensorflow or stack.cuda or stack.cudnn):
        raise InputError("there is nothing to check", hint="give a file, or at least one of --tf, --cuda and --cudnn")
    return Verdict(stack, worst_first(_findings(site.all_machines.values(), stack, load())))


def check_file(site: MachineSource, path: Path, besides: Stack) -> Verdict:
    """Without a GPU here or in the arguments, one of our locks is judged for the targets that it records."""
    text, catalog, machines = read_text(path), load(), list(site.all_machines.values())
    if re.search(r"(?m)^metadata:", text):
        from envbuilder.locking.lockfile import Lock

        lock = Lock(text, path, machines[0].platform)
        if not site.described and not machines[0].has_hardware:
            machines = list(lock.targets.values()) or [Machine(os="windows" if lock.platform == "win-64" else "linux")]
        stack = identify([(p.manager, p.name, p.version, p.build) for p in lock.packages])._replace(
            activated=lock.is_ours
        )
        stack = stack._replace(cuda=lock.stack.cuda)
        message = f"the lock is for {lock.platform}, not for this machine's system"
        other = any(machine.os and machine.platform != lock.platform for machine in machines)
        extra = [finding("lock-unsuited", "error", message, "envbuilder lock --add-target")] if other else []
    else:
        from envbuilder.workflows.declared import declared_stack

        stack, extra = declared_stack(path, text, machines[0].platform, besides, catalog)
    stack = stack._replace(**{key: value for key, value in besides._asdict().items() if value})
    if not (stack.tensorflow or stack.cuda or stack.cudnn):
        raise InputError(f"names no TensorFlow, CUDA or cuDNN for {machines[0].platform}", where=str(path))
    return Verdict(stack, worst_first([*extra, *_findings(machines, stack, catalog)]))
