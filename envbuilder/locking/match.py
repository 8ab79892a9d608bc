"""Which of an environment's lock groups belongs on a machine."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from envbuilder.frameworks.catalog import load_catalog
from envbuilder.locking.lockfile import Lock
from envbuilder.locking.lockset import LockSet
from envbuilder.machine.host import host_platform
from envbuilder.machine.model import Machine, Targets
from envbuilder.machine.source import MachineSource
from envbuilder.model.errors import InputError, UnknownTargetError, UnsuitedLockError, WrongHostError, did_you_mean
from envbuilder.model.findings import VERDICTS, Finding, errors_as_warnings, errors_in, finding, verdict
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import Numbers, age_of, show
from envbuilder.selection.rules import judge

ALL_TARGETS = "all"
CPU_TARGET = "cpu"


class Match(NamedTuple):
    """A lock group, and what the rules find about its stack on a machine."""

    group: str
    findings: list[Finding]


def best_stack(stacks: Mapping[str, PartialStack], machine: Machine) -> Match:
    """Return the group whose stack is the soundest, and then the newest. If all are broken, the closest."""

    def rank(match: Match) -> tuple[int, int, Numbers]:
        doubt = VERDICTS.index(verdict(match.findings))
        return doubt, len(errors_in(match.findings)), age_of(stacks[match.group].release)

    catalog = load_catalog()
    return min((Match(group, judge(machine, stack, catalog)) for group, stack in stacks.items()), key=rank)


def best_lock(locks: Mapping[str, Lock], machine: Machine) -> Match:
    """Return the best of the locks whose packages the machine's C library can load. All are of its platform."""
    glibc = machine.glibc
    loadable = {group: lock for group, lock in locks.items() if not glibc or lock.facts.glibc <= glibc}
    match = best_stack({group: lock.stack for group, lock in (loadable or locks).items()}, machine)
    if glibc and not loadable and not any(item.code == "glibc-too-old" for item in match.findings):
        needed = locks[match.group].facts.glibc
        message = f"the lock's packages need glibc {show(needed)}; the machine has {show(glibc)}"
        match.findings.insert(0, finding("glibc-too-old", "error", message, "add this machine as a target"))
    return match


def groups_to_install(
    lock_set: LockSet, source: MachineSource, targets: Targets, force: bool, has_cpu_build: bool = False
) -> list[Match]:
    """Return the group for each target or, where there is no GPU, all that this system can hold.

    One that does not suit is an error, unless `force`. `has_cpu_build` says that a CPU target was chosen here before.
    """
    name, platform = lock_set.name, host_platform()
    if any(machine.os and machine.platform != platform for machine in targets.values()):
        hint = f"write its locks here with `envbuilder lock {name}{source.flags()}`, and install them there"
        if all(_made_for(target, machine, lock_set.locks) for target, machine in targets.items()):
            hint = f"its locks are there already; run `envbuilder install {name}` on that machine"
        raise WrongHostError(f"this is a {platform} machine, and the one described is not", hint=hint)

    add_target = f"add this machine as a target: envbuilder create {name} --add-target{source.flags()}"
    if targets:
        is_for_cpu = all(machine.is_cpu_only for machine in targets.values())
    else:
        has_gpu_locks = not all(lock.stack.is_cpu_only for lock in lock_set.locks.values())
        is_for_cpu = has_cpu_build or platform == "osx-arm64" or not has_gpu_locks
    of_platform = {group: lock for group, lock in lock_set.locks.items() if lock.platform == platform}
    locks = {group: lock for group, lock in of_platform.items() if lock.stack.is_cpu_only == is_for_cpu}
    if not locks:
        raise UnsuitedLockError("nothing was installed", findings=[_no_lock(lock_set, of_platform, add_target)])

    if is_for_cpu:
        host = Machine(glibc=None if source.is_elsewhere else source.execution_host.glibc)
        matches = [best_lock(locks, host)]
    elif targets:
        matches = [best_lock(_made_for(target, each, locks) or locks, each) for target, each in targets.items()]
    else:
        host = source.execution_host.with_any_driver()
        matches = [best_lock({group: lock}, host) for group, lock in locks.items()]
    for match in matches:
        if errors_in(match.findings) and not force:
            refusal = _unsuited(name, locks[match.group], f"{add_target}\nor install it all the same with --force")
            raise UnsuitedLockError("nothing was installed", findings=[*errors_in(match.findings), refusal])
    findings_by_group = {match.group: match.findings for match in matches}
    return [Match(group, errors_as_warnings(findings)) for group, findings in findings_by_group.items()]


def _made_for(name: str, machine: Machine, locks: Mapping[str, Lock]) -> dict[str, Lock]:
    """Return the lock that has this very target, if one has."""
    return {group: lock for group, lock in locks.items() if lock.targets.get(name) == machine}


def targets_named(lock_set: LockSet, names: Sequence[str]) -> dict[str, Machine]:
    """Return the machines that the locks were made for, by their names.

    Unless a target has that name, "all" stands for this system's GPU targets, and "cpu" for its CPU target.
    """
    known = {name: machine for lock in lock_set.locks.values() for name, machine in lock.targets.items()}
    here = {name: each for name, each in known.items() if not each.os or each.platform == host_platform()}
    for_cpu = {name: each for name, each in here.items() if each.is_cpu_only}
    for_gpus = {name: each for name, each in here.items() if not each.is_cpu_only}
    meanings = {ALL_TARGETS: for_gpus or for_cpu or known, CPU_TARGET: for_cpu}
    meanings |= {name: {name: machine} for name, machine in known.items()}
    found: dict[str, Machine] = {}
    for name in names:
        if not meanings.get(name):
            hint = did_you_mean(name, known, f"its targets are: {', '.join(known) or 'none'}")
            if name == CPU_TARGET:
                hint = f"add one with `envbuilder lock {lock_set.name} --gpu none`"
            raise UnknownTargetError(f"the locks of {lock_set.name} have no target {name!r}", hint=hint)
        found |= meanings[name]
    if len({machine.is_cpu_only for machine in found.values()}) > 1:
        raise InputError("a CPU target and a GPU target cannot be installed together", hint="name one kind")
    return found


def _no_lock(lock_set: LockSet, of_platform: Mapping[str, Lock], add_target: str) -> Finding:
    """Return the refusal of a machine whose kind has no lock. A CPU target's is offered, and never just taken."""
    name = lock_set.name
    cpu_targets = [target for lock in of_platform.values() if lock.stack.is_cpu_only for target in lock.targets]
    if cpu_targets:
        fix = f"{add_target}\nor do without a GPU: envbuilder install {name} --target {cpu_targets[0]}"
        return finding("lock-unsuited", "error", f"for this system, {name} has only a CPU target's lock", fix)
    if of_platform:
        return finding("lock-unsuited", "error", f"{name} has no CPU target for this system", add_target)
    platforms = ", ".join(sorted({lock.platform for lock in lock_set.locks.values()}))
    fix = f"{add_target}\nor do without a GPU: envbuilder create {name} --add-target --gpu none"
    return finding("lock-unsuited", "error", f"the locks of {name} are for {platforms} only", fix)


def _unsuited(name: str, lock: Lock, fix: str) -> Finding:
    made_for = [f"it was made for {target}: {machine}" for target, machine in lock.targets.items()]
    message = f"the lock of {name} ({lock.stack}) does not suit this machine"
    return finding("lock-unsuited", "error", message, fix, *made_for)
