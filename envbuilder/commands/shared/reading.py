"""Open the one lock that `packages`, `why` and `outdated` are about."""

from typing import NamedTuple

from envbuilder.environment import lookup
from envbuilder.locking import lockset, match
from envbuilder.locking.lockfile import Lock
from envbuilder.locking.lockset import LockSet
from envbuilder.machine import live
from envbuilder.machine.host import host_platform
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError, MissingLockError
from envbuilder.model.findings import Finding, errors_as_warnings
from envbuilder.project.manifest import Manifest


class OpenLock(NamedTuple):
    """One lock of an environment's set."""

    lock_set: LockSet
    lock: Lock

    @property
    def findings(self) -> list[Finding]:
        """A warning if the lock is not what the manifest asks for."""
        return errors_as_warnings([self.lock_set.stale_finding()]) if self.lock_set.is_outdated else []

    def to_json(self) -> Json:
        return {
            "name": self.lock_set.name,
            "lock": str(self.lock.path),
            "targets": list(self.lock.facts.target_tables),
            "pins": self.lock.stack.pins(),
        }


def open_lock(manifest: Manifest, name: str | None, target: str | None) -> OpenLock:
    """Return a target's lock or, without a target, the one that is installed here or would be."""
    name = manifest.name_or_default(name)
    lock_set = lockset.read_set(manifest, name, host_platform())
    if not lock_set.locks:
        manifest.spec(name)  # which raises for an unknown environment
        raise MissingLockError(f"there is no lock in {lock_set.folder}", hint=f"envbuilder lock {name}")
    by_target = {each: lock for lock in lock_set.locks.values() for each in lock.facts.target_tables}
    listed = f"its targets are: {', '.join(by_target) or 'none'}"
    if target is None:
        lock = _lock_for_here(lock_set)
        if not lock:
            raise InputError(f"no lock of {name} is for this machine", hint=f"choose one with --target; {listed}")
        return OpenLock(lock_set, lock)
    if target not in by_target:  # it may be a word such as "cpu"; otherwise this raises
        meant = match.targets_named(lock_set, [target])
        if len({by_target[each] for each in meant}) > 1:
            raise InputError(f"--target {target} means several locks", hint=f"name one target; {listed}")
        target = next(iter(meant))
    return OpenLock(lock_set, by_target[target])


def _lock_for_here(lock_set: LockSet) -> Lock | None:
    """Return the lock that is meant. The driver is asked only if several could be."""
    locks = lock_set.locks
    if len(locks) > 1:
        installed = lookup.environment_of(lock_set.manifest.root, lock_set.name).current()
        of_platform = {group: lock for group, lock in locks.items() if lock.platform == host_platform()}
        for_gpus = {group: lock for group, lock in of_platform.items() if not lock.stack.is_cpu_only}
        locks = {group: lock for group, lock in locks.items() if group in installed} or for_gpus or of_platform
    if len(locks) > 1:
        return locks[match.best_lock(locks, live.detect()).group]
    return next(iter(locks.values()), None)
