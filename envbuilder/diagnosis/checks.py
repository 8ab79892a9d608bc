"""Run the checks of a live `doctor`. They only read, and one that crashes spares the rest."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from envbuilder.diagnosis.installed_stack import InstalledStack
from envbuilder.diagnosis.library_checks import (
    check_cuda_libraries,
    check_driver_library,
    check_windows_dlls,
    check_xla_tools,
)
from envbuilder.diagnosis.machine_checks import check_gpu_memory, check_watchdog
from envbuilder.diagnosis.package_checks import check_drift, check_importing, check_packages, check_stack
from envbuilder.machine.model import Machine
from envbuilder.model.findings import Finding, finding

Subject = TypeVar("Subject")

_MACHINE_CHECKS = (check_gpu_memory, check_watchdog)
# Root causes come before their consequences.
_ENVIRONMENT_CHECKS = (
    check_driver_library,
    check_packages,
    check_stack,
    check_cuda_libraries,
    check_windows_dlls,
    check_importing,
    check_drift,
    check_xla_tools,
)


def run_machine_checks(machine: Machine) -> list[Finding]:
    """Return what stands in the way of any program on this machine's GPUs."""
    return [item for check in _MACHINE_CHECKS for item in guarded(check, machine)]


def run_environment_checks(installed: InstalledStack) -> list[Finding]:
    """Return what is wrong with an environment on this machine."""
    return [item for check in _ENVIRONMENT_CHECKS for item in guarded(check, installed)]


def guarded(check: Callable[[Subject], Iterator[Finding]], subject: Subject) -> list[Finding]:
    """Run one check. If it crashes, return what it had found until then and a finding about the crash."""
    found: list[Finding] = []
    try:
        found.extend(check(subject))
    except Exception as error:  # broad on purpose: a later check may be the one that names the cause
        topic = check.__name__.removeprefix("check_").replace("_", " ")
        message = f"the check of {topic} could not finish: {type(error).__name__}: {error}"
        fix = "please report this, with `envbuilder doctor --report`"
        found.append(finding("check-crashed", "warning", message, fix))
    return found
