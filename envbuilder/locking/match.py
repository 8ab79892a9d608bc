"""Which of an environment's lock groups belongs on a machine."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import NamedTuple

from envbuilder.catalog.loader import load
from envbuilder.locking.lockfile import Lock
from envbuilder.machine import live, probe
from envbuilder.machine.model import Machine
from envbuilder.model.errors import WrongHostError
from envbuilder.model.findings import Finding, errors_in, finding, verdict
from envbuilder.model.versions import numbers, show
from envbuilder.selection.choose import VERDICTS
from envbuilder.selection.rules import judge
from envbuilder.selection.stack import Stack


class Match(NamedTuple):
    group: str
    findings: list[Finding]


def host_system() -> Machine:
    """This machine's system, without asking the driver anything."""
    return live.system_of(probe.read_system())


def host_platform() -> str:
    return "win-64" if sys.platform == "win32" else "linux-64"


def refuse_unfit_host(machine: Machine) -> None:
    """A CPU build is never installed in a GPU build's place."""
    if errors := errors_in(judge(machine._replace(gpus=(), driver=None, max_cuda=None), Stack(), load())):
        hint = "`plan`, `lock`, `check`, `export`, `bundle` and `doctor --log` all work here, for other machines"
        raise WrongHostError("an environment cannot be built on this machine", hint=hint, findings=errors)


def best_stack(stacks: Mapping[str, Stack], machine: Machine) -> Match:
    """The soundest, then the newest. If all are broken, the one that comes closest."""

    def rank(match: Match) -> tuple[int, int, list[int]]:
        newest = [-part for part in numbers(stacks[match.group].tensorflow or "")]
        return VERDICTS.index(verdict(match.findings)), len(errors_in(match.findings)), newest

    return min((Match(group, judge(machine, stack, load())) for group, stack in stacks.items()), key=rank)


def best_lock(locks: Mapping[str, Lock], machine: Machine) -> Match:
    """`locks` are all of the machine's platform."""
    loadable = {g: lock for g, lock in locks.items() if not machine.glibc or lock.glibc <= machine.glibc}
    match = best_stack({group: lock.stack for group, lock in (loadable or locks).items()}, machine)
    if not loadable and not any(item.code == "glibc-too-old" for item in match.findings):
        needs, has = show(locks[match.group].glibc), show(machine.glibc or ())
        message = f"the lock's packages need glibc {needs}; the machine has {has}"
        match.findings.insert(0, finding("glibc-too-old", "error", message, "add this machine as a target"))
    return match
