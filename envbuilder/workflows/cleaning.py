"""`remove` and `clean`. Neither needs free space, and neither deletes a build that a running program uses."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from envbuilder.environment import caches, kernel, lookup, mutex, store, usage
from envbuilder.environment.store import Environment
from envbuilder.model.errors import AmbiguousEnvironmentError
from envbuilder.model.findings import Finding, finding
from envbuilder.project.manifest import find_manifest
from envbuilder.system import files
from envbuilder.system.progress import SILENT, Progress
from envbuilder.system.storage import storage_errors


class Freed(NamedTuple):
    size: int
    findings: list[Finding]


def remove(name: str | None, progress: Progress = SILENT) -> tuple[Environment, Freed]:
    """Delete an environment. The manifest and the locks are the project's, and stay."""
    manifest = find_manifest()
    found = lookup.find_environment(name, manifest)
    if name is None and not files.is_same(found.project, manifest.root):
        problem = f"this folder has no environment; the only {found.name} belongs to {found.project}"
        raise AmbiguousEnvironmentError(problem, hint=f"if you mean that one: envbuilder remove {found.folder.name}")
    with storage_errors(), mutex.project_lock(found.project, progress, to_free_space=True):
        environment = found.reread()
        idle, spared = _split_by_use(environment.builds())
        size = files.reclaimable_size([*idle, _bytecode(environment)])
        _remove(environment, idle)
    return environment, Freed(size, spared)


def clean(keep_cache: bool, orphans: bool, dry_run: bool, progress: Progress = SILENT) -> Freed:
    """Delete earlier, failed and half-built generations and the caches; with `orphans`, those environments too."""
    with storage_errors(), mutex.owning_cache(progress), contextlib.ExitStack() as locks:
        listed = [found for found in store.environments_in(files.home()) if os.access(found.folder, os.W_OK)]
        for project in {store.project_id(found.project): found.project for found in listed}.values():
            locks.enter_context(mutex.project_lock(project, progress, to_free_space=True))
        environments = [found.reread() for found in listed]
        ending = [found for found in environments if found.state.is_removed or (orphans and found.is_orphan)]

        doomed: dict[Environment, list[Path]] = {}
        findings = []
        for environment in environments:
            kept = [] if environment in ending else list(environment.state.current.values())
            doomed[environment], spared = _split_by_use(environment.builds_besides(kept))
            findings += spared
        remaining = [build for found in environments for build in found.builds() if build not in doomed[found]]
        cached = [*map(_bytecode, environments), *([] if keep_cache else caches.cached_paths(remaining))]
        size = files.reclaimable_size([*(build for builds in doomed.values() for build in builds), *cached])

        if not dry_run:
            for path in cached:
                files.remove_tree(path)
            for environment, builds in doomed.items():
                if environment in ending:
                    _remove(environment, builds)
                else:
                    for build in builds:
                        store.delete_build(build)
    return Freed(size, findings + _orphans_left(found for found in environments if found not in ending))


def _remove(environment: Environment, builds: list[Path]) -> None:
    environment.remove(builds)
    kernel.unregister(environment)


def _bytecode(environment: Environment) -> Path:
    return environment.folder / "bytecode"


def _split_by_use(builds: list[Path]) -> tuple[list[Path], list[Finding]]:
    """The builds that can go, and a finding for each that a program uses."""
    used = list(filter(usage.is_in_use, builds))
    fix = "`envbuilder clean` frees it once that program, or shell, has ended"
    findings = [finding("build-in-use", "warning", f"{build} was kept: a program runs in it", fix) for build in used]
    return [build for build in builds if build not in used], findings


def _orphans_left(environments: Iterable[Environment]) -> list[Finding]:
    """An orphan's project may only be on a disk that is not mounted, so it goes only on request."""
    orphans = [f"{found.folder.name} ({found.project})" for found in environments if found.is_orphan]
    message = f"kept, though the project's folder is gone: {', '.join(orphans)}"
    return [finding("environment-orphaned", "note", message, "envbuilder clean --orphans")] if orphans else []
