"""The one rule engine. `plan`, `check`, `install` and `doctor` all ask `judge`."""

from __future__ import annotations

from envbuilder.catalog.model import Catalog
from envbuilder.machine.model import Machine
from envbuilder.model.findings import Finding, worst_first
from envbuilder.selection import hardware_rules, release_rules
from envbuilder.selection.case import Case
from envbuilder.selection.stack import Stack

_RULES = (
    release_rules.gpu_package,
    hardware_rules.driver_runs_toolkit,
    hardware_rules.driver_knows_gpus,
    release_rules.cuda_version,
    release_rules.cudnn_version,
    hardware_rules.tensorflow_code,
    hardware_rules.cudnn_code,
    hardware_rules.toolkit_code,
    hardware_rules.host,
    release_rules.python,
    release_rules.dependencies,
    release_rules.defects,
    release_rules.knowledge,
)


def judge(machine: Machine, stack: Stack, catalog: Catalog) -> list[Finding]:
    """Pure. A rule whose facts are unknown says nothing."""
    case = Case(machine, stack, catalog)
    return worst_first(found for rule in _RULES for found in rule(case))
