"""`run`, `shell`, `list`, `remove` and `clean`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any

from envbuilder import files
from envbuilder.environment import launch, store
from envbuilder.environment.store import Environment, Generation
from envbuilder.errors import FailedVerificationError, InputError, NotInstalledError, UnsuitedLockError
from envbuilder.progress import SILENT, Progress

# Our own entries are named by a hash. The home may be a folder in which the user already had a cache/files.
_HASHED = "[0-9a-f]" * 32
_CACHES = (f"files/{_HASHED}", f"scans/{_HASHED}*", "conda", "repodata", "uv")


def find_environment(name: str | None) -> Environment:
    from envbuilder.project.manifest import check_name, find_manifest

    manifest = find_manifest()
    name = manifest.default_name() if name is None else name
    check_name(re.sub(r"-[0-9a-f]{8}$", "", name))
    return store.resolve(name, manifest.root, name in manifest.environments)


def _generation_here(environment: Environment) -> Generation:
    """With several installed, the one for this node's GPU."""
    current, name = environment.generations("current"), environment.name
    if not current:
        if environment.generations("failed"):
            raise FailedVerificationError(
                f"{name} failed verification", hint=f"`envbuilder verify {name}` tries it again"
            )
        raise NotInstalledError(f"{name} is not installed", hint=f"envbuilder install {name}")
    if len(current) == 1 and len(next(iter(current.values())).record["groups"]) == 1:
        return next(iter(current.values()))
    from envbuilder.findings import errors_in
    from envbuilder.machine.live import detect
    from envbuilder.workflows.matching import best_stack

    group, findings = best_stack({key: generation.stack for key, generation in current.items()}, detect())
    if errors_in(findings):
        hint = f"run `envbuilder install {name}` on this machine"
        raise UnsuitedLockError(f"no installed stack of {name} suits this GPU", hint=hint, findings=errors_in(findings))
    return current[group]


def run(name: str | None, command: Sequence[str], gpus: str | None) -> int:
    """Without a command, the user's shell."""
    environment = find_environment(name)
    if gpus is not None and gpus != "all":
        os.environ["CUDA_VISIBLE_DEVICES"] = _devices(gpus)
    generation = _generation_here(environment)
    env = launch.variables_for(environment, generation)
    if gpus is not None and gpus != "all":
        env["CUDA_VISIBLE_DEVICES"] = os.environ["CUDA_VISIBLE_DEVICES"]  # over the manifest's
    return launch.become(
        launch.command_line(generation.prefix, command or launch.shell_command(generation.prefix), env), env
    )


def _devices(choice: str) -> str:
    """Numbers count as nvidia-smi does, or within what a scheduler has allotted."""
    if choice == "none":
        return "-1"
    entries = [entry.strip() for entry in choice.split(",")]
    if not all(re.fullmatch(r"[0-9]{1,3}|(GPU|MIG)-[\w/-]+", entry) for entry in entries):
        raise InputError(f"--gpus {choice!r} is not a list of GPUs", hint="write it like 0,2, a UUID, all or none")
    if not (allotted := os.environ.get("CUDA_VISIBLE_DEVICES")):
        os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        return ",".join(entries)
    given = allotted.split(",")
    if any(entry.isdecimal() and int(entry) >= len(given) for entry in entries):
        raise InputError(f"--gpus {choice}: CUDA_VISIBLE_DEVICES={allotted} leaves only GPUs 0 to {len(given) - 1}")
    return ",".join(given[int(entry)] if entry.isdecimal() else entry for entry in entries)


def listing() -> list[dict[str, Any]]:
    rows = []
    for environment in store.all_environments():
        for kind in ("current", "failed"):
            for group, generation in environment.generations(kind).items():
                record = generation.record
                rows.append(
                    {
                        "name": environment.name,
                        "id": environment.folder.name,
                        "group": group,
                        "project": str(environment.project),
                        "prefix": str(environment.usable_path(group, generation)),
                        "pins": record["pins"],
                        "status": "failed" if kind == "failed" else record["status"],
                        "gpu_verified": record["gpu_verified"],
                    }
                )
    return rows


def remove(name: str | None, progress: Progress = SILENT) -> tuple[Environment, int]:
    """The manifest and the locks are the project's, and stay."""
    from envbuilder.environment import kernel
    from envbuilder.workflows import guard

    found = find_environment(name)
    with guard.storage_errors(), guard.project_lock(found.project, progress):
        kernel.unregister(found)
        return found, Environment(found.folder, found.name, found.project).remove()


def clean(keep_cache: bool, dry_run: bool, progress: Progress = SILENT) -> int:
    """Earlier, failed and half-built generations, and the caches. Returns the bytes freed."""
    from envbuilder.workflows import guard

    with guard.storage_errors(), guard.owning_cache(progress):
        doomed = [] if keep_cache else [path for pattern in _CACHES for path in files.cache().glob(pattern)]
        for listed in store.all_environments():
            with guard.project_lock(listed.project, progress):
                environment = Environment(listed.folder, listed.name, listed.project)
                doomed += [*environment.spare_prefixes(failed_too=True), environment.folder / "bytecode"]
                if not dry_run and environment.state["failed"]:
                    environment.state["failed"] = {}
                    environment.save()
        freed = files.reclaimable_size(doomed)
        for path in () if dry_run else doomed:
            files.remove_tree(path)
    return freed
