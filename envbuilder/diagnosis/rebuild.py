"""Suggest the command that builds a working environment, where a new stack is the cure."""

from collections.abc import Iterable

from envbuilder.catalog.model import Catalog
from envbuilder.diagnosis.logs import Diagnosis
from envbuilder.machine.model import Machine
from envbuilder.machine.source import machine_flags
from envbuilder.model.codes import Cause
from envbuilder.model.findings import Finding, finding, without_notes
from envbuilder.model.stack import Stack
from envbuilder.model.versions import Numbers, show
from envbuilder.project.manifest import DEFAULT_NAME
from envbuilder.selection.choose import select
from envbuilder.selection.constraints import Constraints

_CURED_BY_REBUILDING: tuple[Cause, ...] = (
    "cpu-only-package",
    "windows-native-unsupported",
    "missing-library",
    "cuda-version-mismatch",
    "cudnn-version-mismatch",
    "gpu-too-old",
    "gpu-too-new",
    "driver-too-old",
    "ptxas-or-libdevice",
    "python-dependency",
)


def rebuild_advice(diagnosis: Diagnosis, catalog: Catalog, own_name: str | None) -> Finding | None:
    """Return a note with a stack that suits the machine and the command that builds it; None if that is no cure.

    The user's release is kept if it can be. `own_name` names the environment if envbuilder built it.
    """
    if not _is_cured_by_rebuilding(diagnosis.findings):
        return None
    machine = diagnosis.machine
    target = machine.with_hidden_gpus()
    minor = diagnosis.stack.release[:2]
    of_same_minor = _sound_stack_of(minor, target, catalog)
    stack = of_same_minor or _best_stack(target, catalog)
    if not stack:
        return None

    if own_name:
        command = f"envbuilder create {own_name} --rebuild"
    elif of_same_minor:
        command = f"envbuilder create {DEFAULT_NAME} --tf {show(minor)}"
    else:
        command = f"envbuilder create {DEFAULT_NAME}"
    if machine.gpus and not machine.probed:
        command += machine_flags(machine)
    return finding("rebuild", "note", f"a stack that suits this machine: {stack}", command)


def _is_cured_by_rebuilding(findings: Iterable[Finding]) -> bool:
    return any(item.cause in _CURED_BY_REBUILDING for item in without_notes(findings))


def _sound_stack_of(minor: Numbers, machine: Machine, catalog: Catalog) -> Stack | None:
    """Return a stack of this minor release, from PyPI, about which the rules have no doubt."""
    if len(minor) < 2:
        return None
    best = select([machine], Constraints(f"=={show(minor)}.*", source="pypi"), catalog).best
    return best.stack if best and best.verdict == "ok" else None


def _best_stack(machine: Machine, catalog: Catalog) -> Stack | None:
    best = select([machine], Constraints(), catalog).best
    return best.stack if best else None
