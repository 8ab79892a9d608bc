"""`check`: judge a combination of versions, or the one that a file would install."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from envbuilder.frameworks import identify
from envbuilder.frameworks.catalog import load_catalog
from envbuilder.locking.lockfile import Lock
from envbuilder.machine.model import Machine
from envbuilder.machine.source import MachineSource
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError
from envbuilder.model.findings import Finding, Verdict, finding, findings_to_json, verdict, without_notes, worst_first
from envbuilder.model.kinds import FLAGS, TITLES, Framework, nearest_with_gpus, system_of_platform
from envbuilder.model.stack import BuildSource, PartialStack
from envbuilder.model.versions import parse_cuda, parse_cudnn
from envbuilder.project.importers import declared
from envbuilder.selection.constraints import parse_python, parse_source
from envbuilder.selection.rules import judge
from envbuilder.system.textio import read_text

_CUSTOM_SOURCES = ("source", "custom")
_EXAMPLES: dict[Framework, str] = {"tensorflow": "2.10 or 2.10.1", "torch": "2.7 or 2.7.1+cu126", "jax": "0.6 or 0.6.2"}


class CheckResult(NamedTuple):
    stack: PartialStack
    findings: list[Finding]

    @property
    def verdict(self) -> Verdict:
        return verdict(self.findings)

    @property
    def exit_code(self) -> int:
        return 1 if self.verdict == "broken" else 0

    def to_json(self) -> Json:
        return {"verdict": self.verdict, "pins": self.stack.pins(), "findings": findings_to_json(self.findings)}


class StackText(NamedTuple):
    """The parts of a stack, as the user typed them."""

    tf: str | None = None
    cuda: str | None = None
    cudnn: str | None = None
    python: str | None = None
    source: str | None = None
    torch: str | None = None
    jax: str | None = None

    def parse(self) -> PartialStack:
        return PartialStack(
            tensorflow="" if self.tf is None else _parse_release(self.tf, "tensorflow"),
            torch="" if self.torch is None else _parse_release(self.torch, "torch"),
            jax="" if self.jax is None else _parse_release(self.jax, "jax"),
            python=() if self.python is None else parse_python(self.python),
            cuda=() if self.cuda is None else parse_cuda(self.cuda),
            cudnn=() if self.cudnn is None else parse_cudnn(self.cudnn),
            source=None if self.source is None else _parse_builder(self.source),
        )


def check(source: MachineSource, stack: PartialStack, frameworks: Sequence[Framework] = ()) -> CheckResult:
    """Judge whatever part of a stack is known, on each machine of the source."""
    if lacking := [name for name in frameworks if name not in stack.versions]:
        raise InputError(f"no release of {TITLES[lacking[0]]} is given", hint=f"give one with {FLAGS[lacking[0]]}")
    if not stack.has_gpu_parts:
        raise InputError(
            "there is nothing to check", hint="give a file, or at least one of --tf, --torch, --jax, --cuda and --cudnn"
        )
    return CheckResult(stack, worst_first(_judge_on(source.all_machines.values(), stack)))


def check_file(
    source: MachineSource, path: Path, given: PartialStack, frameworks: Sequence[Framework] = ()
) -> CheckResult:
    """Judge the stack of a lock or a dependency file. What is `given` wins over the file.

    With `frameworks`, its others are left out.
    """
    text = read_text(path)
    machines = list(source.all_machines.values())
    platform = machines[0].platform
    if re.search(r"(?m)^metadata:", text):
        lock = Lock(text, path, platform)
        if not source.described and not machines[0].has_hardware:  # then it is judged for what it was made for
            machines = list(lock.targets.values()) or [Machine(os=system_of_platform(lock.platform))]
        stack, findings = _stack_of_lock(lock, frameworks), _if_for_another_system(lock, machines)
        findings += [_override_recorded(text) for text in lock.facts.overrides]
    else:
        stack, findings = declared.declared_stack(
            path, text, nearest_with_gpus(platform), given, load_catalog(), frameworks
        )
    stack = stack.overridden_by(given)
    if lacking := [TITLES[name] for name in frameworks if name not in stack.versions]:
        raise InputError(f"names no {lacking[0]} for {machines[0].platform}", where=str(path))
    if frameworks:
        stack = stack.with_versions({name: stack.versions[name] for name in frameworks})
    if not stack.has_gpu_parts:
        raise InputError(
            f"names no TensorFlow, PyTorch, JAX, CUDA or cuDNN for {machines[0].platform}", where=str(path)
        )
    return CheckResult(stack, worst_first([*findings, *_judge_on(machines, stack)]))


def _stack_of_lock(lock: Lock, only: Sequence[Framework]) -> PartialStack:
    """Return the stack of the lock's packages themselves, so that an edit of them is judged too."""
    packages = [package.as_listed() for package in lock.packages]
    stack = identify.identify(packages, lock.platform, only=only)
    if lock.stack.is_cpu_only:  # then no framework is a bystander, and any CUDA only came with one
        each = identify.identify_each(packages)
        stack = stack.with_versions({name: each[name].version for name in lock.stack.versions if name in each})
        stack = stack._replace(cudnn=())
    return stack._replace(cuda=lock.stack.cuda, is_activated=lock.is_ours, is_cpu_only=lock.stack.is_cpu_only)


def _override_recorded(text: str) -> Finding:
    return finding("framework-pin-overridden", "warning", text, "`envbuilder verify` tries it on each GPU")


def _if_for_another_system(lock: Lock, machines: list[Machine]) -> list[Finding]:
    if all(not machine.os or machine.platform == lock.platform for machine in machines):
        return []
    message = f"the lock is for {lock.platform}, not for this machine's system"
    return [finding("lock-unsuited", "error", message, "envbuilder lock --add-target")]


def _judge_on(machines: Iterable[Machine], stack: PartialStack) -> Iterator[Finding]:
    for machine in map(Machine.with_hidden_gpus, machines):
        yield from without_notes(machine.findings)
        yield from judge(machine, stack, load_catalog())
        if not machine.gpus and not machine.is_cpu_only:
            yield finding("gpu-not-checked", "note", "no GPU was given or found, so none was checked", "give --gpu")


def _parse_release(text: str, framework: Framework) -> str:
    from packaging.version import InvalidVersion, Version

    try:
        return str(Version(text.strip().removeprefix("==").removesuffix(".x").removesuffix(".*")))
    except InvalidVersion:
        raise InputError(
            f"{text!r} is not a {TITLES[framework]} version", hint=f"write it like {_EXAMPLES[framework]}"
        ) from None


def _parse_builder(text: str) -> BuildSource:
    return "custom" if text.lower() in _CUSTOM_SOURCES else parse_source(text)
