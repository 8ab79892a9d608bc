"""Run the checks of a live `doctor`. They only read, and one that crashes spares the rest."""

from collections.abc import Callable, Iterator, Sequence
from typing import ParamSpec

from envbuilder.diagnosis.framework_checks import (
    check_frameworks_together,
    check_importing,
    check_presence,
    check_stack,
)
from envbuilder.diagnosis.installed_stack import InstalledStack
from envbuilder.diagnosis.library_checks import (
    check_cuda_libraries,
    check_driver_library,
    check_windows_dlls,
    check_xla_tools,
)
from envbuilder.diagnosis.machine_checks import check_gpu_memory, check_watchdog
from envbuilder.diagnosis.package_checks import check_drift, check_packages
from envbuilder.machine.model import Machine
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import Framework

Subjects = ParamSpec("Subjects")

# Root causes come before their consequences.
_ENVIRONMENT_CHECKS = (
    check_driver_library,
    check_presence,
    check_packages,
    check_stack,
    check_cuda_libraries,
    check_windows_dlls,
    check_importing,
    check_drift,
    check_xla_tools,
)
_SAME_FOR_EVERY_FRAMEWORK = (check_packages, check_drift)


def run_machine_checks(machine: Machine, frameworks: Sequence[Framework]) -> list[Finding]:
    """Return what stands in the way of these frameworks on this machine's GPUs."""
    return [*guarded(check_gpu_memory, machine, frameworks), *guarded(check_watchdog, machine)]


def run_environment_checks(stacks: Sequence[InstalledStack]) -> list[Finding]:
    """Return what is wrong with an environment on this machine, given a stack for each of its frameworks."""
    found = []
    for check in _ENVIRONMENT_CHECKS:
        for installed in stacks[:1] if check in _SAME_FOR_EVERY_FRAMEWORK else stacks:
            found += guarded(check, installed)
    found += guarded(check_frameworks_together, stacks)
    # A missing library, for one, is met by each framework, and again when it is imported.
    distinct: dict[tuple[str, str], Finding] = {}
    for item in found:
        distinct.setdefault((item.code, item.message), item)
    return list(distinct.values())


def guarded(
    check: Callable[Subjects, Iterator[Finding]], *subjects: Subjects.args, **named: Subjects.kwargs
) -> list[Finding]:
    """Run one check. If it crashes, return what it had found until then and a finding about the crash."""
    found: list[Finding] = []
    try:
        found.extend(check(*subjects, **named))
    except Exception as error:  # broad on purpose: a later check may be the one that names the cause
        topic = check.__name__.removeprefix("check_").replace("_", " ")
        message = f"the check of {topic} could not finish: {type(error).__name__}: {error}"
        fix = "please report this, with `envbuilder doctor --report`"
        found.append(finding("check-crashed", "warning", message, fix))
    return found
