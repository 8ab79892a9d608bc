"""The public Python API. `import envbuilder` gives these names."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from envbuilder.machine.described import describe, slug
from envbuilder.machine.live import detect
from envbuilder.machine.model import Machine
from envbuilder.machine.source import MachineSource
from envbuilder.model.errors import EnvbuilderError, InputError
from envbuilder.model.findings import Finding
from envbuilder.selection.cover import Plan
from envbuilder.system.storage import storage_errors
from envbuilder.verify.result import Outcome
from envbuilder.workflows import building, checking, creating, planning
from envbuilder.workflows.checking import Verdict
from envbuilder.workflows.locking import LockOptions
from envbuilder.workflows.planning import ManifestChanges

__all__ = ["EnvbuilderError", "Finding", "InputError", "check", "create", "describe", "detect", "plan"]


def _site(machine: Machine | None) -> MachineSource:
    return MachineSource({slug(machine): machine}) if machine else MachineSource()


def plan(
    machine: Machine | None = None, *, tf: str | None = None, python: str | None = None, source: str | None = None
) -> Plan:
    """The best stack for `machine`, or for this one. No project is read."""
    return planning.plan_for(_site(machine), ManifestChanges(tf, python, source).constraints())


def check(
    machine: Machine | None = None,
    *,
    tf: str | None = None,
    cuda: str | None = None,
    cudnn: str | None = None,
    python: str | None = None,
    source: str | None = None,
) -> Verdict:
    """Judge whatever part of a combination is known."""
    return checking.check_stack(_site(machine), checking.parse_stack(tf, cuda, cudnn, python, source))


def create(
    name: str | None = None,
    machine: Machine | None = None,
    *,
    project: Path | None = None,
    tf: str | None = None,
    python: str | None = None,
    source: str | None = None,
    packages: Sequence[str] = (),
    verify: bool = True,
) -> Outcome:
    """What `envbuilder create` does. A failed verification is in the outcome; other failures raise."""
    wishes = ManifestChanges(tf, python, source, (packages,) if isinstance(packages, str) else tuple(packages))
    start = Path(project) if project else None
    with storage_errors():
        return creating.create(
            name, _site(machine), wishes, LockOptions(), building.InstallOptions(verify=verify), start=start
        )
