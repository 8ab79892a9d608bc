"""Suggest the command that builds a working environment, where a new stack is the cure."""

from collections.abc import Iterable, Mapping, Sequence

from envbuilder.catalog.model import Catalog
from envbuilder.diagnosis.logs import Diagnosis
from envbuilder.machine.model import Machine
from envbuilder.machine.source import machine_flags
from envbuilder.model.codes import Cause
from envbuilder.model.findings import Finding, finding, without_notes
from envbuilder.model.kinds import DEFAULT_FRAMEWORK, FLAGS, Framework
from envbuilder.model.stack import Stack
from envbuilder.model.versions import Numbers, numbers, show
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

    The user's releases are kept if they can be. `own_name` names the environment if envbuilder built it.
    """
    if not _is_cured_by_rebuilding(diagnosis.findings):
        return None
    machine = diagnosis.machine
    target = machine.with_hidden_gpus()
    frameworks = diagnosis.frameworks
    afresh = f"envbuilder create {DEFAULT_NAME}{framework_flags(frameworks)}"
    rebuilding = f"envbuilder create {own_name} --rebuild" if own_name else None
    # The newest PyTorch and JAX suit few machines, so for an unknown one the choice would be the stack that failed.
    if frameworks != (DEFAULT_FRAMEWORK,) and not _is_known(target, diagnosis.findings):
        message = "too little is known of the machine to name a stack; this chooses one, if it is run there"
        return finding("rebuild", "note", message, rebuilding or afresh)

    minors = {each: numbers(version)[:2] for each, version in diagnosis.stack.versions.items() if "." in version}
    of_same_minor = _sound_stack_of(frameworks, minors, target, catalog)
    stack = of_same_minor or _best_stack(frameworks, target, catalog)
    if not stack:
        return None

    if rebuilding:
        command = rebuilding
    elif of_same_minor:
        named = framework_flags(frameworks) if len(frameworks) > len(minors) else ""
        releases = "".join(f" {FLAGS[each]} {show(minor)}" for each, minor in minors.items())
        command = f"envbuilder create {DEFAULT_NAME}{named}{releases}"
    else:
        command = afresh
    # No flag gives a driver by its CUDA alone, and a GPU without a driver stands for the newest.
    if machine.gpus and not machine.probed and (machine.driver or not machine.max_cuda):
        command += machine_flags(machine)
    return finding("rebuild", "note", f"a stack that suits this machine: {stack}", command)


def framework_flags(frameworks: Sequence[Framework]) -> str:
    """Return the options that ask for these frameworks, each after a space. The default needs none."""
    return "" if list(frameworks) == [DEFAULT_FRAMEWORK] else "".join(f" --framework {each}" for each in frameworks)


def _is_cured_by_rebuilding(findings: Iterable[Finding]) -> bool:
    return any(item.cause in _CURED_BY_REBUILDING for item in without_notes(findings))


def _is_known(machine: Machine, findings: Iterable[Finding]) -> bool:
    """Return whether a machine's GPUs are known, and its driver too if that is the fault."""
    is_driver_at_fault = any(item.cause == "driver-too-old" for item in without_notes(findings))
    if is_driver_at_fault and not (machine.driver or machine.max_cuda):
        return False
    return machine.is_cpu_only or (bool(machine.gpus) and all(gpu.capability for gpu in machine.gpus))


def _sound_stack_of(
    frameworks: tuple[Framework, ...], minors: Mapping[Framework, Numbers], machine: Machine, catalog: Catalog
) -> Stack | None:
    """Return a stack of these minor releases, from PyPI, about which the rules have no doubt."""
    if not minors:
        return None
    wanted = Constraints(frameworks=frameworks, source="pypi")
    for framework, minor in minors.items():
        wanted = wanted.with_releases(framework, f"=={show(minor)}.*")
    best = select([machine], wanted, catalog).best
    return best.stack if best and best.verdict == "ok" else None


def _best_stack(frameworks: tuple[Framework, ...], machine: Machine, catalog: Catalog) -> Stack | None:
    best = select([machine], Constraints(frameworks=frameworks), catalog).best
    return best.stack if best else None
