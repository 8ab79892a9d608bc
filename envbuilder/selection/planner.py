"""Make a plan: the stacks for a set of named targets, with what was assumed and what holds them back."""

from collections.abc import Sequence

from envbuilder.catalog.model import Catalog
from envbuilder.machine.model import Targets
from envbuilder.model.findings import Finding, worst_first
from envbuilder.model.stack import PartialStack
from envbuilder.selection import cpu_plans
from envbuilder.selection.assumptions import assumptions_about, kept_on_cpu
from envbuilder.selection.choose import (
    Choice,
)
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.contradictions import contradictions_in
from envbuilder.selection.gpu_plans import plan_for_gpus
from envbuilder.selection.plans import Group, Plan
from envbuilder.selection.sharing import each_alone, what_holds_each_back


def make_plan(given: Targets, wanted: Constraints, catalog: Catalog, earlier: Sequence[PartialStack] = ()) -> Plan:
    """Choose the fewest stacks that serve all targets. A stack in `earlier` is kept wherever it still serves."""
    wanted = wanted.with_frameworks_named()
    for machine in given.values():
        if contradiction := next(contradictions_in(wanted, machine.platform), None):
            return Plan([], [contradiction])
    with_gpus = {name: machine for name, machine in given.items() if not machine.is_cpu_only}
    if not with_gpus:
        return cpu_plans.plan_without_gpus(given, wanted, catalog, earlier)
    plan = plan_for_gpus(with_gpus, wanted, catalog, earlier)
    if len(with_gpus) == len(given) or not plan.groups:
        return plan
    return cpu_plans.with_cpu_groups(plan, given, wanted, catalog)


def findings_after_moves(plan: Plan, groups: Sequence[Group], given: Targets, catalog: Catalog) -> list[Finding]:
    """Return a plan's findings once the project's packages have given its groups their final stacks."""
    if [group.stack for group in groups] == [group.stack for group in plan.groups]:
        return plan.findings
    findings = [item for item in plan.findings if item.code in ("as-of-moved", "package-holds-back")]
    for group in () if plan.is_model_only else groups:
        findings += [*group.findings, *assumptions_about(group, given, catalog), *kept_on_cpu(group)]
        if group.candidate.partners:
            by_itself = each_alone(list(group.targets.values()), group.wanted, catalog)
            findings += what_holds_each_back(Choice(group.candidate, []), by_itself, catalog)
    return worst_first(findings)
