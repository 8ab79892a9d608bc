"""`lock`: bring an environment's files under locks/ up to date with the manifest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from envbuilder.catalog.loader import load
from envbuilder.environment import mutex
from envbuilder.locking import lockset
from envbuilder.locking.lockfile import Lock
from envbuilder.locking.lockset import LockSet, read_set
from envbuilder.machine.source import MachineSource
from envbuilder.model.errors import InputError, NoStackError, WrongHostError, did_you_mean
from envbuilder.model.findings import finding
from envbuilder.model.requirements import is_stack_package
from envbuilder.model.specifiers import normalise
from envbuilder.project.manifest import DEFAULT_NAME, Manifest, check_name, find_manifest
from envbuilder.selection.cover import make_plan
from envbuilder.system.progress import SILENT, Progress
from envbuilder.workflows import planning
from envbuilder.workflows.planning import ManifestChanges

EVERYTHING = "*"


class LockOptions(NamedTuple):
    upgrade: Sequence[str] = ()
    solver: str = "rattler"
    offline: bool = False


def refresh(current: LockSet, how: LockOptions, progress: Progress, only_platform: str | None = None) -> LockSet:
    """Plan and solve, keeping every earlier pin that can stay. Nothing is written."""
    from envbuilder.locking import solve
    from envbuilder.registry.settings import load_settings

    spec, root, catalog = current.manifest.spec(current.name), current.manifest.root, load()
    lockset.refuse_foreign(current.texts, current.folder)
    sound = [lock for lock in current.locks.values() if _is_readable(lock)]
    earlier = [] if EVERYTHING in how.upgrade else sound
    names = {normalise(package.name) for lock in earlier for package in lock.packages}
    for name in how.upgrade if earlier else ():
        if normalise(name) not in names and not is_stack_package(name):
            raise InputError(f"--upgrade {name}: the lock has no such package", hint=did_you_mean(name, names))
    progress.step("Choosing a stack")
    stacks = [] if any(map(is_stack_package, how.upgrade)) else [lock.stack for lock in earlier]
    plan = make_plan(spec.targets, spec.constraints, catalog, stacks)
    if not plan.groups:
        raise NoStackError("no stack fits", findings=plan.findings)
    if only_platform and all(group.candidate.build.platform != only_platform for group in plan.groups):
        hint = "write its locks here with `envbuilder lock`, then run `envbuilder install` there"
        raise WrongHostError(f"this is a {only_platform} machine, and the target is not", hint=hint)
    for group in plan.groups:
        progress.note(str(group.stack))
    progress.step("Writing environment.yml and locking")
    # An edited lock's versions are kept, and its addresses and hashes are fetched again.
    settings = replace(load_settings(root, how.offline), refresh=bool(how.upgrade))
    job = solve.LockJob(spec, root, catalog, settings, earlier, how.upgrade, how.solver)
    texts = solve.lock_groups(plan.groups, job)
    if not lockset.edited(current.texts) and lockset.have_same_content(texts, current.texts):
        texts = current.texts  # in whatever layout the team's formatter gave them
    locks = lockset.locks_in(texts, current.folder)
    changes = []
    for group_name, lock in locks.items():
        before = next((old for old in sound if old.path == lock.path), next(iter(sound), None))
        changes += [f"{group_name}: {line}" if group_name else line for line in solve.describe_changes(before, lock)]
    return LockSet(current.name, current.manifest, texts, locks, [], plan.findings, changes, current.as_read)


def _is_readable(lock: Lock) -> bool:
    try:
        return bool(lock.packages)
    except InputError:
        return False


def name_taken_by_upgrade(name: str | None, how: LockOptions, manifest: Manifest) -> tuple[str | None, LockOptions]:
    """Read `--upgrade tf-gpu` as `tf-gpu --upgrade`: the option takes the next word for a package."""
    names = [word for word in how.upgrade if word in manifest.environments or word == DEFAULT_NAME]
    if name or len(names) != 1:
        return name, how
    return names[0], how._replace(upgrade=[EVERYTHING if word in names else word for word in how.upgrade])


def _names(manifest: Manifest, name: str | None, every: bool) -> list[str]:
    if name:
        return [check_name(name)]
    return list(manifest.environments) if every and manifest.environments else [manifest.default_name()]


def lock(
    name: str | None,
    site: MachineSource,
    wishes: ManifestChanges,
    how: LockOptions,
    progress: Progress = SILENT,
    start: Path | None = None,
) -> list[LockSet]:
    """Without a name or any change, every environment. A machine in the arguments becomes a target."""
    wishes.constraints()
    manifest = find_manifest(start)
    name, how = name_taken_by_upgrade(name, how, manifest)
    wishes = wishes._replace(add_target=wishes.add_target or bool(site.described or site.via))
    names = _names(manifest, name, every=wishes._replace(portable=None) == ManifestChanges())
    needs_machine = wishes.add_target or (
        not manifest.targets and any(planning.is_untargeted(manifest, n) for n in names)
    )
    machines = site.targets(bool(manifest.targets)) if needs_machine else {}
    sets = [
        read_set(planning.apply(manifest, each, wishes, machines), each, forgiving=bool(how.upgrade)) for each in names
    ]
    if not how.upgrade and not any(one.stale or one.manifest != manifest for one in sets):
        return sets
    refuse_unplannable(sets)
    with mutex.working_in(manifest.root, progress):
        for index, each in enumerate(names):
            one = read_set(
                planning.apply(find_manifest(start), each, wishes, machines), each, forgiving=bool(how.upgrade)
            )
            sets[index] = refresh(one, how, progress) if one.stale or how.upgrade else one
            sets[index].save(progress)
    return sets


def refuse_unplannable(sets: Sequence[LockSet]) -> None:
    """Before anything is written, even a lock file in the home."""
    for one in (one for one in sets if not one.locks):
        spec = one.manifest.spec(one.name)
        if not (plan := make_plan(spec.targets, spec.constraints, load())).groups:
            raise NoStackError("no stack fits", findings=plan.findings)


def check(name: str | None, wishes: ManifestChanges, start: Path | None = None) -> list[LockSet]:
    """Offline, and writes nothing."""
    manifest = find_manifest(start)
    sets = [
        read_set(planning.apply(manifest, manifest.spec(each).name, wishes), each)
        for each in _names(manifest, name, every=True)
    ]
    for one in (one for one in sets if one.stale):
        message = f"the locks of {one.name} are stale: {'; '.join(one.stale)}"
        one.findings.append(finding("lock-stale", "error", message, f"envbuilder lock {one.name}"))
    return sets
