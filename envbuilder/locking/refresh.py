"""Bring a set of locks up to date with its manifest: choose the stacks, then solve. Nothing here writes a file."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from envbuilder.frameworks.tensorflow.catalog import load_catalog
from envbuilder.locking import groups, lockset, solve
from envbuilder.locking.folder import are_same_locks, require_replaceable
from envbuilder.locking.lockfile import Lock
from envbuilder.locking.lockset import LockSet
from envbuilder.model.errors import InputError, NoStackError, did_you_mean
from envbuilder.model.kinds import Solver
from envbuilder.model.specifiers import normalise
from envbuilder.project.manifest import DEFAULT_NAME, Manifest
from envbuilder.project.stack_packages import is_stack_package
from envbuilder.registry import configuration
from envbuilder.selection import planner
from envbuilder.system.progress import Progress

UPGRADE_ALL = "*"


class LockOptions(NamedTuple):
    upgrade: Sequence[str] = ()  # the packages whose pins are let go, or UPGRADE_ALL
    solver: Solver = "rattler"
    offline: bool = False
    no_build: bool = False  # run no package's own code to learn what it needs


def name_taken_by_upgrade(name: str | None, options: LockOptions, manifest: Manifest) -> tuple[str | None, LockOptions]:
    """Read `--upgrade tf-gpu` as `tf-gpu --upgrade`, since the option takes the next word for a package."""
    names = [word for word in options.upgrade if word in manifest.environments or word == DEFAULT_NAME]
    if name or len(names) != 1:
        return name, options
    upgrade = [UPGRADE_ALL if word in names else word for word in options.upgrade]
    return names[0], options._replace(upgrade=upgrade)


def choose_stacks(current: LockSet, options: LockOptions, progress: Progress) -> planner.Plan | None:
    """Return the plan for new locks, which keeps every earlier stack that can stay; None if the locks will do."""
    if not current.stale and not options.upgrade:
        return None
    spec = current.manifest.spec(current.name)
    require_replaceable(current.texts, current.folder)
    earlier = _locks_to_keep_from(current, options)
    _refuse_unknown_upgrades(options.upgrade, earlier)

    progress.step("Choosing a stack")
    is_stack_let_go = any(is_stack_package(name) for name in options.upgrade)
    earlier_stacks = [] if is_stack_let_go else [lock.stack for lock in earlier]
    plan = planner.make_plan(spec.targets, spec.constraints, load_catalog(), earlier_stacks)
    if not plan.groups:
        raise NoStackError("no stack fits", findings=plan.findings)
    for group in plan.groups:
        progress.note(str(group.stack))
    return plan


def solve_locks(current: LockSet, plan: planner.Plan, options: LockOptions, progress: Progress) -> LockSet:
    """Return the locks of a plan, with every earlier pin that can stay."""
    progress.step("Writing environment.yml and locking")
    root = current.manifest.root
    job = solve.LockJob(
        spec=current.manifest.spec(current.name),
        root=root,
        catalog=load_catalog(),
        settings=replace(configuration.load_settings(root, options.offline), refresh=bool(options.upgrade)),
        # An edited lock's versions are kept, and its addresses and hashes are fetched again.
        earlier=_locks_to_keep_from(current, options),
        upgrade=options.upgrade,
        solver=options.solver,
    )
    texts = groups.lock_groups(plan.groups, job)
    if not lockset.edited(current.texts) and are_same_locks(texts, current.texts):
        texts = current.texts  # in whatever layout the team's formatter gave them
    locks = lockset.locks_in(texts, current.folder)
    changes = _changes(_readable_locks(current), locks)
    return replace(current, texts=texts, locks=locks, stale=[], findings=plan.findings, changes=changes)


def _readable_locks(current: LockSet) -> list[Lock]:
    readable = []
    for lock in current.locks.values():
        with contextlib.suppress(InputError):
            if lock.packages:
                readable.append(lock)
    return readable


def _locks_to_keep_from(current: LockSet, options: LockOptions) -> list[Lock]:
    return [] if UPGRADE_ALL in options.upgrade else _readable_locks(current)


def _refuse_unknown_upgrades(upgrade: Sequence[str], earlier: list[Lock]) -> None:
    if not earlier:
        return
    locked = {normalise(package.name) for lock in earlier for package in lock.packages}
    for name in upgrade:
        if normalise(name) not in locked and not is_stack_package(name):
            raise InputError(f"--upgrade {name}: the lock has no such package", hint=did_you_mean(name, locked))


def _changes(before: list[Lock], after: dict[str, Lock]) -> list[str]:
    """Return a line for each package that changed. A new group is compared with the first earlier one."""
    lines = []
    for group, lock in after.items():
        same_file = [old for old in before if old.path == lock.path]
        counterpart = next(iter(same_file or before), None)
        if counterpart:
            prefix = f"{group}: " if group else ""
            lines += [prefix + line for line in _package_changes(counterpart, lock)]
    return lines


def _package_changes(before: Lock, after: Lock) -> list[str]:
    """Return a line for each package that was added (+), removed (-) or changed (~)."""
    old = {(package.name, package.manager): package for package in before.packages}
    new = {(package.name, package.manager): package for package in after.packages}
    lines = []
    for key in sorted(old.keys() | new.keys()):
        name, _ = key
        if key not in old:
            lines.append(f"+ {name} {new[key].version}")
        elif key not in new:
            lines.append(f"- {name} {old[key].version}")
        elif old[key].sha256 != new[key].sha256:
            becomes = "another build" if old[key].version == new[key].version else new[key].version
            lines.append(f"~ {name} {old[key].version} -> {becomes}")
    return lines
