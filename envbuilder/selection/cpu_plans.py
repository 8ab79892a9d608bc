"""Plan the CPU targets, each of which follows a GPU group: one of the project's, or a model."""

from collections.abc import Sequence

from envbuilder.catalog.model import Catalog
from envbuilder.frameworks import together
from envbuilder.machine.model import Gpu, Machine, Targets
from envbuilder.model.findings import Finding, worst_first
from envbuilder.model.kinds import DEFAULT_FRAMEWORK, Framework, Platform
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import without_variant
from envbuilder.selection.choose import (
    Choice,
)
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.cpu_targets import (
    cpu_candidates,
    differences_finding,
    lacks_release,
    no_cpu_release,
    releases_without_variants,
    stack_differences,
)
from envbuilder.selection.era import with_reachable_date
from envbuilder.selection.gpu_plans import plan_for_gpus
from envbuilder.selection.plans import Group, Plan, group_of
from envbuilder.selection.recipe import recipe_of
from envbuilder.selection.wishes import Wish

MODEL_TARGET = "any-gpu"


def _cpu_targets_by_platform(given: Targets) -> dict[Platform, dict[str, Machine]]:
    found: dict[Platform, dict[str, Machine]] = {}
    for name, machine in given.items():
        if machine.is_cpu_only:
            found.setdefault(machine.platform, {})[name] = machine
    return dict(sorted(found.items()))


def with_cpu_groups(plan: Plan, given: Targets, wanted: Constraints, catalog: Catalog) -> Plan:
    """Add a group for each platform of the CPU targets, and name what it cannot share with the others."""
    wanted, _ = with_reachable_date(wanted, catalog)
    cpu_groups, findings = [], list(plan.findings)
    for platform, members in _cpu_targets_by_platform(given).items():
        model = model_for(platform, plan.groups).stack
        candidates = cpu_candidates(platform, model, wanted, catalog)
        if not candidates:
            return Plan([], [no_cpu_release(list(members), platform, wanted, catalog)])
        cpu_groups.append(group_of(members, Choice(candidates[0], []), wanted, catalog))
    for group in cpu_groups:
        model_group = model_for(group.platform, plan.groups)
        other = leader_of(cpu_groups, model_group) if plan.is_model_only else model_group
        differences = stack_differences(group.stack, other.stack, wanted)
        findings += crashes_in(group, catalog)
        findings += differences_finding(list(group.targets), group.stack, other.stack, differences)
    return plan._replace(findings=worst_first(findings), cpu_groups=cpu_groups)


def crashes_in(group: Group, catalog: Catalog) -> list[Finding]:
    """Return the warnings about a CPU group's frameworks together. A build from a named index brings other packages."""
    if not group.candidate.partners or recipe_of(group, catalog).ties:
        return []
    return list(together.crashes_on_cpus(group.stack.as_partial(), group.platform, catalog))


def leader_of(cpu_groups: Sequence[Group], model: Group) -> Group:
    """Return the CPU group that the others are compared with where there is no GPU target: the most like the model."""
    return max(
        cpu_groups,
        key=lambda group: (group.stack.versions == model.stack.versions, group.platform == model.platform),
    )


def model_for(platform: Platform, groups: Sequence[Group]) -> Group:
    """Return the GPU group that a CPU target follows: by preference one of its own platform, and then the newest."""
    return max(groups, key=lambda group: (group.platform == platform, group.stack.release))


def plan_without_gpus(given: Targets, wanted: Constraints, catalog: Catalog, earlier: Sequence[PartialStack]) -> Plan:
    """Plan CPU targets after a model for any common GPU. The model that keeps the most of `earlier` wins."""
    leeway, notes = with_reachable_date(wanted._replace(source="pypi"), catalog)

    def following(narrowed: Constraints) -> Plan:
        # Frameworks that cannot share a CUDA can still share a CPU. Then only the first has a model.
        frameworks = wanted.frameworks_on("linux-64")
        target = {MODEL_TARGET: _model_machine(frameworks)}
        model = plan_for_gpus(target, _for_model(narrowed, frameworks), catalog, ())
        if not model.groups and len(frameworks) > 1:
            frameworks = frameworks[:1]
            model = plan_for_gpus(target, _for_model(narrowed, frameworks), catalog, ())
        if not model.groups:
            return model
        groups = [group._replace(wanted=_for_model(leeway, frameworks)) for group in model.groups]
        return with_cpu_groups(Plan(groups, notes, is_model_only=True), given, wanted, catalog)

    def stacks_kept(plan: Plan) -> int:
        planned = [(group.stack.versions, group.stack.python[:2]) for group in plan.cpu_groups]
        return sum((stack.versions, stack.python[:2]) in planned for stack in earlier)

    allowed = [stack for stack in dict.fromkeys(earlier) if wanted.allows_python(stack.python[:2])]
    like_earlier = [following(_like(stack, wanted)) for stack in allowed]
    if possible := [plan for plan in like_earlier if plan.groups]:
        return max(possible, key=stacks_kept)
    for platform, members in _cpu_targets_by_platform(given).items():
        if lacks_release(platform, leeway, catalog):
            return Plan([], [no_cpu_release(list(members), platform, leeway, catalog)])
    return following(wanted)


def _model_machine(frameworks: Sequence[Framework]) -> Machine:
    """Return a machine that holds nothing back. Every release of PyTorch and of JAX runs on Turing."""
    if list(frameworks) == [DEFAULT_FRAMEWORK]:
        return Machine(os="linux")
    return Machine(os="linux", gpus=(Gpu("compute capability 7.5", (7, 5)),))


def _for_model(wanted: Constraints, frameworks: Sequence[Framework]) -> Constraints:
    """Return the constraints for a model, which has PyPI's builds for a GPU whatever the CPU targets are to have."""
    model = wanted.for_only(frameworks, "linux-64")._replace(source="pypi")
    for framework in frameworks:
        model = model.with_wish(framework, Wish(releases_without_variants(framework, "linux-64", wanted)))
    return model


def _like(stack: PartialStack, wanted: Constraints) -> Constraints:
    """Return the constraints, held to the Python of an earlier stack and to its releases that are still wanted."""
    narrowed = wanted._replace(python=wanted.python or stack.python)
    for framework in wanted.frameworks_on("linux-64"):
        if framework in stack.versions:
            narrowed = narrowed.narrowed(framework, f"=={without_variant(stack.versions[framework])}")
    return narrowed
