"""`create`: from the command's wishes and the manifest to locks, and from those to a verified environment."""

from __future__ import annotations

from pathlib import Path

from envbuilder.environment import mutex
from envbuilder.environment.store import Environment
from envbuilder.locking import lockset
from envbuilder.locking.lockset import LockSet
from envbuilder.locking.match import host_platform
from envbuilder.machine.source import MachineSource
from envbuilder.model.errors import EditedLockError
from envbuilder.model.findings import worst_first
from envbuilder.project.manifest import check_name, find_manifest
from envbuilder.system.progress import SILENT, Progress
from envbuilder.verify.result import Outcome
from envbuilder.workflows import building, locking, planning
from envbuilder.workflows.building import InstallOptions
from envbuilder.workflows.locking import LockOptions
from envbuilder.workflows.planning import ManifestChanges


def create(
    name: str | None,
    site: MachineSource,
    wishes: ManifestChanges,
    how: LockOptions,
    options: InstallOptions,
    progress: Progress = SILENT,
    start: Path | None = None,
) -> Outcome:
    """Lock the environment if it needs that, then install and verify it. The project is the one at `start`."""
    wishes.constraints()
    manifest = find_manifest(start)
    name, how = locking.name_taken_by_upgrade(name, how, manifest)
    name = check_name(name) if name is not None else manifest.default_name()
    is_open = not manifest.targets and planning.is_untargeted(manifest, name)
    machines = building.detect(site, name in manifest.environments or bool(manifest.targets), is_open, progress)
    wishes = planning.with_kernel(wishes, manifest, name) if options.kernel else wishes

    def current() -> LockSet:
        changed = planning.apply(find_manifest(start), name, wishes, machines)
        return lockset.read_set(changed, name, host_platform(), forgiving=bool(how.upgrade))

    before = current()
    is_settled = not (before.stale or how.upgrade or options.kernel or before.manifest.has_edits)
    if is_settled and (outcome := building.reuse(before, site, machines, options, progress)):
        return outcome
    locking.refuse_unplannable([before])
    with mutex.working_in(manifest.root, progress):
        before = after = current()
        if (edits := lockset.edited(before.texts)) and not how.upgrade:
            hint = (
                f"put the change in the manifest; `envbuilder lock {name}` then writes the file anew and keeps a copy"
            )
            raise EditedLockError(f"{before.folder / edits[0]} was edited by hand", hint=hint)
        if before.stale or how.upgrade:
            after = locking.refresh(before, how, progress, host_platform())
            for line in after.changes:
                progress.note(line)
        matches = building.matching_groups(after, site, machines, options)
        # Locks that are replaced wait for the verdict. A first lock has nothing to lose, and saves solving again.
        if not before.locks:
            after.save(progress)
        outcome = building.build(after, matches, site, options, progress, is_saved=not before.locks)
        if options.kernel and not outcome.failed:
            from envbuilder.environment import kernel

            kernel.register(Environment.of(manifest.root, name))
    if not outcome.failed:
        outcome.findings = worst_first([*outcome.findings, *after.findings])
    earlier_stacks = {lock.stack for lock in before.locks.values()}
    if any(lock.stack not in earlier_stacks for lock in after.locks.values()):
        suited = "; ".join(str(machine) for match in matches for machine in after.locks[match.group].targets.values())
        outcome.reason = f"the newest within your constraints whose code runs on {suited} (`envbuilder plan --why`)"
    return outcome
