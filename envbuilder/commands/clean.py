"""`clean`: free the caches, and builds that are no longer current."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envbuilder.commands.shared.freeing import delete_environment, split_by_use
from envbuilder.environment import caches, mutex, store
from envbuilder.environment.home import project_id
from envbuilder.environment.store import Environment
from envbuilder.model.documents import Json
from envbuilder.model.findings import Finding, finding, findings_to_json
from envbuilder.system import files
from envbuilder.system.progress import SILENT, Progress
from envbuilder.system.storage import storage_errors


class CleanOptions(NamedTuple):
    keep_cache: bool = False
    orphans: bool = False  # also delete environments whose project is gone
    dry_run: bool = False


class CleanResult(NamedTuple):
    freed_bytes: int
    dry_run: bool
    findings: list[Finding]

    def to_json(self) -> Json:
        return {"freed_bytes": self.freed_bytes, "dry_run": self.dry_run, "findings": findings_to_json(self.findings)}


class _Sweep(NamedTuple):
    """What is to go of one environment."""

    environment: Environment
    is_ending: bool  # the whole environment goes, and not only its old builds
    builds: list[Path]
    findings: list[Finding]

    @property
    def remaining_builds(self) -> list[Path]:
        return [build for build in self.environment.builds() if build not in self.builds]


def clean(options: CleanOptions, progress: Progress = SILENT) -> CleanResult:
    """Delete earlier, failed and half-built builds, compiled bytecode, and the caches."""
    with storage_errors(), mutex.owning_cache(progress), _all_environments_locked(progress) as environments:
        sweeps = [_sweep_of(environment, options.orphans) for environment in environments]
        cached = [environment.bytecode_folder for environment in environments]
        if not options.keep_cache:
            cached += caches.cached_paths([build for sweep in sweeps for build in sweep.remaining_builds])
        size = files.reclaimable_size([*(build for sweep in sweeps for build in sweep.builds), *cached])
        if not options.dry_run:
            _delete(cached, sweeps)
    findings = [item for sweep in sweeps for item in sweep.findings]
    return CleanResult(size, options.dry_run, findings + _orphans_left(sweeps))


@contextlib.contextmanager
def _all_environments_locked(progress: Progress) -> Iterator[list[Environment]]:
    """Lock the project of every environment that this user may change, and give them as they then are."""
    listed = [each for each in store.environments_in(files.home()) if os.access(each.folder, os.W_OK)]
    projects_by_id = {project_id(each.project): each.project for each in listed}
    with contextlib.ExitStack() as locks:
        for project in projects_by_id.values():
            locks.enter_context(mutex.project_lock(project, progress, to_free_space=True))
        yield [environment.reread() for environment in listed]


def _sweep_of(environment: Environment, with_orphans: bool) -> _Sweep:
    is_ending = environment.state.is_removed or (with_orphans and environment.is_orphan)
    kept = [] if is_ending else list(environment.state.current.values())
    idle, findings = split_by_use(environment.builds_besides(kept))
    return _Sweep(environment, is_ending, idle, findings)


def _delete(cached: list[Path], sweeps: list[_Sweep]) -> None:
    for path in cached:
        files.remove_tree(path)
    for sweep in sweeps:
        if sweep.is_ending:
            delete_environment(sweep.environment, sweep.builds)
        else:
            for build in sweep.builds:
                store.delete_build(build)


def _orphans_left(sweeps: list[_Sweep]) -> list[Finding]:
    """Name the orphans that stay. Their projects may only be on a disk that is not mounted, so they go on request."""
    orphans = [sweep.environment for sweep in sweeps if not sweep.is_ending and sweep.environment.is_orphan]
    if not orphans:
        return []
    listed = ", ".join(f"{orphan.folder.name} ({orphan.project})" for orphan in orphans)
    message = f"kept, though the project's folder is gone: {listed}"
    return [finding("environment-orphaned", "note", message, "envbuilder clean --orphans")]
