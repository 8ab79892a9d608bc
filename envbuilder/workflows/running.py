"""`run` and `shell`."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from envbuilder.environment import freshness, launch, lookup, usage
from envbuilder.environment.generation import Generation
from envbuilder.environment.store import Environment
from envbuilder.model.errors import FailedVerificationError, InputError, NotInstalledError, UnsuitedLockError
from envbuilder.model.findings import Finding, errors_in
from envbuilder.project.manifest import find_manifest
from envbuilder.system.progress import Progress


class Launch(NamedTuple):
    """The build that a program is about to run in."""

    environment: Environment
    generation: Generation
    warning: Finding | None  # how it is behind, if it is


def prepare(name: str | None, devices: str | None = None) -> Launch:
    """Find the build for this machine, or for `devices` of it, and check it against its project."""
    if devices is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = devices
    environment = lookup.find_environment(name, find_manifest())
    group, generation = _generation_here(environment)
    return Launch(environment, generation, next(freshness.lags(environment, group, generation), None))


def up_to_date(name: str | None) -> Launch | None:
    """The build for this machine; None if it is missing or behind."""
    with contextlib.suppress(NotInstalledError, FailedVerificationError, UnsuitedLockError):
        target = prepare(name)
        return None if target.warning else target
    return None


def synchronise(name: str | None, verify: bool, progress: Progress) -> list[Finding]:
    """Install the environment, and return what that had to say."""
    from envbuilder.machine.source import MachineSource
    from envbuilder.workflows import building

    manifest = find_manifest()
    name = manifest.default_name() if name is None else name
    if name not in manifest.environments:
        environment = lookup.find_environment(name, manifest)
        name, manifest = environment.name, find_manifest(environment.project, climb=False)
    outcome = building.install(
        name, MachineSource(), building.InstallOptions(verify=verify), progress, manifest=manifest
    )
    if outcome.failed:
        raise FailedVerificationError(f"{name} failed verification, so nothing was run", findings=outcome.findings)
    return [item for item in outcome.findings if item.severity != "note"]


def start(target: Launch, command: Sequence[str], devices: str | None) -> int:
    """Run `command` in the build; without one, the user's shell."""
    prefix = target.generation.prefix
    env = launch.variables_for(target.environment, target.generation)
    if devices is not None:
        env["CUDA_VISIBLE_DEVICES"] = devices  # over the manifest's
    with usage.using(prefix):
        return launch.exec_command(launch.command_line(prefix, command or launch.shell_command(prefix), env), env)


def _generation_here(environment: Environment) -> tuple[str, Generation]:
    """The current build and its group. Of several, the one for this node's GPU."""
    name, current = environment.name, environment.current()
    if not current and environment.failed():
        raise FailedVerificationError(f"{name} failed verification", hint=f"`envbuilder verify {name}` tries it again")
    current = lookup.unmoved(environment, current)
    group, generation = next(iter(current.items()))
    if len(current) == len(generation.record.groups) == 1:
        return group, generation
    from envbuilder.locking.match import best_stack
    from envbuilder.machine.live import detect

    group, findings = best_stack({key: generation.stack for key, generation in current.items()}, detect())
    if errors := errors_in(findings):
        hint = f"run `envbuilder install {name}` on this machine"
        raise UnsuitedLockError(f"no installed stack of {name} suits this GPU", hint=hint, findings=errors)
    return group, current[group]


def visible_devices(choice: str | None) -> str | None:
    """Turn --gpus into a value of CUDA_VISIBLE_DEVICES; None leaves that as it is.

    Numbers count as nvidia-smi does, or within what a scheduler has allotted.
    """
    if choice is None or choice == "all":
        return None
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
