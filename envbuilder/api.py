"""The public Python API. `import envbuilder` gives these names."""

from collections.abc import Sequence
from pathlib import Path

from envbuilder.commands import check as check_command
from envbuilder.commands import create as create_command
from envbuilder.commands import plan as plan_command
from envbuilder.commands.check import CheckResult, StackText
from envbuilder.commands.create import CreateOptions
from envbuilder.commands.plan import PlanResult
from envbuilder.commands.shared.building import InstallOptions
from envbuilder.machine.described import describe
from envbuilder.machine.live import detect
from envbuilder.machine.model import Machine
from envbuilder.machine.source import MachineSource
from envbuilder.model.errors import EnvbuilderError, InputError
from envbuilder.model.findings import Finding
from envbuilder.project.changes import ManifestChanges
from envbuilder.project.manifest import find_manifest
from envbuilder.selection.constraints import Constraints
from envbuilder.system.storage import storage_errors
from envbuilder.verify.result import Outcome

__all__ = ["EnvbuilderError", "Finding", "InputError", "check", "create", "describe", "detect", "plan"]


def plan(
    machine: Machine | None = None,
    *,
    tf: str | None = None,
    torch: str | None = None,
    jax: str | None = None,
    frameworks: Sequence[str] = (),
    python: str | None = None,
    source: str | None = None,
) -> PlanResult:
    """Choose the best stack for `machine`, or for this one. No project is read."""
    wanted = Constraints.parse(tf, python, source, torch=torch, jax=jax, frameworks=_listed(frameworks))
    return plan_command.plan(MachineSource.of(machine), wanted)


def check(
    machine: Machine | None = None,
    *,
    tf: str | None = None,
    torch: str | None = None,
    jax: str | None = None,
    cuda: str | None = None,
    cudnn: str | None = None,
    python: str | None = None,
    source: str | None = None,
) -> CheckResult:
    """Judge whatever part of a combination is known."""
    stack = StackText(tf=tf, torch=torch, jax=jax, cuda=cuda, cudnn=cudnn, python=python, source=source).parse()
    return check_command.check(MachineSource.of(machine), stack)


def create(
    name: str | None = None,
    machine: Machine | None = None,
    *,
    project: Path | None = None,
    tf: str | None = None,
    torch: str | None = None,
    jax: str | None = None,
    frameworks: Sequence[str] = (),
    python: str | None = None,
    source: str | None = None,
    packages: Sequence[str] = (),
    verify: bool = True,
) -> Outcome:
    """Do what `envbuilder create` does. A failed verification is in the outcome; other failures raise."""
    changes = ManifestChanges.parse(
        tf, python, source, _listed(packages), torch=torch, jax=jax, frameworks=_listed(frameworks)
    )
    options = CreateOptions(changes, install=InstallOptions(verify=verify))
    with storage_errors():
        manifest = find_manifest(Path(project) if project else None)
        return create_command.create(manifest, name, MachineSource.of(machine), options)


def _listed(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
