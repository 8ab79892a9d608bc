"""The one rule engine. `plan`, `check`, `install` and `doctor` all ask `judge`."""

from collections.abc import Callable, Iterable, Iterator

from envbuilder.catalog.model import Catalog
from envbuilder.cuda import code_rules, driver_rules
from envbuilder.frameworks.tensorflow import cpu_releases, hardware_rules, known_faults, release_rules
from envbuilder.frameworks.tensorflow.case import Case
from envbuilder.machine.model import Machine
from envbuilder.model.findings import Finding, errors_in, finding, worst_first
from envbuilder.model.stack import PartialStack

# Findings of one severity come in this order, so causes stand before their consequences.
_RULES: tuple[Callable[[Case], Iterator[Finding]], ...] = (
    release_rules.has_gpu_code,
    driver_rules.driver_runs_toolkit,
    driver_rules.driver_knows_gpus,
    release_rules.cuda_version,
    release_rules.cudnn_version,
    hardware_rules.tensorflow_code,
    code_rules.cudnn_code,
    hardware_rules.possible_cudnns,
    code_rules.toolkit_code,
    hardware_rules.gpus_passed_over,
    hardware_rules.platform_has_builds,
    hardware_rules.processor_has_avx,
    hardware_rules.glibc_is_new_enough,
    release_rules.python_version,
    release_rules.dependency_versions,
    known_faults.known_defects,
    release_rules.unknown_parts,
)

_LEAVES_GPUS_UNUSED = finding(
    "cpu-target",
    "warning",
    "this stack is for a CPU target, and leaves this machine's GPUs unused",
    "envbuilder install",
)
_LEAVES_CUDA_UNUSED = finding(
    "cpu-target",
    "warning",
    "a CPU target uses no CUDA or cuDNN, so their versions were not checked",
    "describe a GPU with --gpu, or leave those versions out",
)


def judge(machine: Machine, stack: PartialStack, catalog: Catalog) -> list[Finding]:
    """Return what the rules find about running `stack` on `machine`, the worst first.

    It does no I/O. A rule whose facts are unknown says nothing.
    """
    if machine.is_cpu_only:
        unused = [_LEAVES_CUDA_UNUSED] if stack.cuda or stack.cudnn else []
        return [*cpu_releases.release_exists(machine.platform, stack), *unused]
    if stack.is_cpu_only:
        return [_LEAVES_GPUS_UNUSED] if machine.gpus else []
    case = Case(machine, stack, catalog)
    findings = _findings_in(case)
    if case.is_borrowed:
        # Another build's facts are only grounds for doubt. An error stands if it is one whatever the build.
        certain = _findings_in(Case(machine, stack, catalog, with_build=False))
        findings = [item if _is_among(item, errors_in(certain)) else _as_doubt(item) for item in findings]
    return worst_first(findings)


def _findings_in(case: Case) -> list[Finding]:
    findings = [found for rule in _RULES for found in rule(case)]
    if not errors_in(findings):  # a rule says why a stack fails, and a rehearsal only that it does
        findings += known_faults.failed_rehearsals(case)
    return findings


def _is_among(item: Finding, others: Iterable[Finding]) -> bool:
    return any((item.code, item.message) == (other.code, other.message) for other in others)


def _as_doubt(item: Finding) -> Finding:
    return item._replace(severity="warning") if item.severity == "error" else item


def judge_all(machines: Iterable[Machine], stack: PartialStack, catalog: Catalog) -> list[Finding]:
    """Return what the rules find on any of the machines."""
    return worst_first(found for machine in machines for found in judge(machine, stack, catalog))
