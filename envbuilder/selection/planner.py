"""Make a plan: the stacks for a set of named targets, with what was assumed and what holds them back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from envbuilder.catalog.model import Candidate, Catalog, Run
from envbuilder.frameworks import together
from envbuilder.frameworks.known_faults import rehearsal_of
from envbuilder.machine.model import Gpu, Machine, Targets
from envbuilder.model.findings import Finding, finding, worst_first
from envbuilder.model.kinds import DEFAULT_FRAMEWORK, TITLES, Framework, Platform, System
from envbuilder.model.specifiers import pinned_version
from envbuilder.model.stack import PartialStack, Stack
from envbuilder.model.versions import Driver, Numbers, show, without_variant
from envbuilder.selection.advice import advise, oldest_driver
from envbuilder.selection.choose import (
    DEFAULT_RANGE,
    Attempt,
    Choice,
    Selection,
    keep_earlier,
    select,
    with_default_gpus,
)
from envbuilder.selection.companions import Limit, crossed_limits, warnings_about
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.cover import partition
from envbuilder.selection.cpu_targets import (
    cpu_candidates,
    differences_finding,
    lacks_release,
    no_cpu_release,
    releases_without_variants,
    stack_differences,
)
from envbuilder.selection.era import with_reachable_date
from envbuilder.selection.refusal import explain_refusal
from envbuilder.selection.rules import cases_of
from envbuilder.selection.sharing import each_alone, pair_in_the_way, refusal_of_one_among_several, what_holds_each_back
from envbuilder.selection.wishes import Wish

MODEL_TARGET = "any-gpu"


class Group(NamedTuple):
    """Targets of one platform that share a stack, and so a lock."""

    targets: dict[str, Machine]
    candidate: Candidate
    findings: list[Finding]
    run: Run | None  # the record of this very stack being installed and run, if it was
    wanted: Constraints = Constraints()  # within which the project's packages may choose another stack
    waived: Sequence[Limit] = ()  # the stack's limits that give way to the project
    brought: frozenset[str] = frozenset()  # companions that came in with other packages, and need more beside them

    @property
    def stack(self) -> Stack:
        return self.candidate.stack

    @property
    def platform(self) -> Platform:
        return self.candidate.build.platform

    def rehearsed_for(self, catalog: Catalog) -> dict[Numbers, bool]:
        """Return for each of the targets' capabilities whether each release passed a rehearsal that holds for it."""
        found: dict[Numbers, bool] = {}
        for machine in self.targets.values():
            for case in cases_of(machine, self.stack.as_partial(), catalog):
                for capability in case.gpus:
                    rehearsal = rehearsal_of(case, capability)
                    has_passed = rehearsal is not None and rehearsal.is_pass_of(case.stack.version)
                    found[capability] = found.get(capability, True) and has_passed
        return dict(sorted(found.items()))


class Contest(NamedTuple):
    """One choice that was made or failed: its machines, and the releases that lost."""

    machines: list[Machine]
    losers: list[Attempt]


class Plan(NamedTuple):
    """No groups means that some target cannot be served; `findings` then says why."""

    groups: list[Group]
    findings: list[Finding]
    contests: Sequence[Contest] = ()
    cpu_groups: Sequence[Group] = ()  # one for each platform; each follows one of `groups`
    is_model_only: bool = False  # there is no GPU target, so `groups` are solved for others to follow, and not locked

    @property
    def locked_groups(self) -> list[Group]:
        return [*(() if self.is_model_only else self.groups), *self.cpu_groups]


class _Kind(NamedTuple):
    """All of a machine that the rules look at. Machines of one kind get the same answer."""

    os: System | None
    gpus: frozenset[tuple[Numbers | None, int | None, bool | None]]  # the capability, size and VMM of each
    driver: Driver | None
    max_cuda: Numbers | None
    arch: str | None
    glibc: Numbers | None
    avx: bool | None
    has_nvml: bool | None

    @classmethod
    def of(cls, machine: Machine) -> _Kind:
        return cls(
            os=machine.os,
            gpus=frozenset((gpu.capability, gpu.multiprocessors, gpu.has_vmm) for gpu in machine.gpus),
            driver=machine.driver,
            max_cuda=machine.max_cuda,
            arch=machine.arch,
            glibc=machine.glibc,
            avx=machine.avx,
            has_nvml=machine.has_nvml,
        )


def make_plan(given: Targets, wanted: Constraints, catalog: Catalog, earlier: Sequence[PartialStack] = ()) -> Plan:
    """Choose the fewest stacks that serve all targets. A stack in `earlier` is kept wherever it still serves."""
    wanted = wanted.with_frameworks_named()
    with_gpus = {name: machine for name, machine in given.items() if not machine.is_cpu_only}
    if not with_gpus:
        return _plan_without_gpus(given, wanted, catalog, earlier)
    plan = _plan_for_gpus(with_gpus, wanted, catalog, earlier)
    if len(with_gpus) == len(given) or not plan.groups:
        return plan
    return _with_cpu_groups(plan, given, wanted, catalog)


def _cpu_targets_by_platform(given: Targets) -> dict[Platform, dict[str, Machine]]:
    found: dict[Platform, dict[str, Machine]] = {}
    for name, machine in given.items():
        if machine.is_cpu_only:
            found.setdefault(machine.platform, {})[name] = machine
    return dict(sorted(found.items()))


def _with_cpu_groups(plan: Plan, given: Targets, wanted: Constraints, catalog: Catalog) -> Plan:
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
        findings += differences_finding(list(group.targets), group.stack, other.stack, differences)
    return plan._replace(findings=worst_first(findings), cpu_groups=cpu_groups)


def leader_of(cpu_groups: Sequence[Group], model: Group) -> Group:
    """Return the CPU group that the others are compared with where there is no GPU target: the most like the model."""
    return max(
        cpu_groups,
        key=lambda group: (group.stack.versions == model.stack.versions, group.platform == model.platform),
    )


def model_for(platform: Platform, groups: Sequence[Group]) -> Group:
    """Return the GPU group that a CPU target follows: by preference one of its own platform, and then the newest."""
    return max(groups, key=lambda group: (group.platform == platform, group.stack.release))


def _plan_without_gpus(given: Targets, wanted: Constraints, catalog: Catalog, earlier: Sequence[PartialStack]) -> Plan:
    """Plan CPU targets after a model for any common GPU. The model that keeps the most of `earlier` wins."""
    leeway, notes = with_reachable_date(wanted._replace(source="pypi"), catalog)

    def following(narrowed: Constraints) -> Plan:
        # Frameworks that cannot share a CUDA can still share a CPU. Then only the first has a model.
        frameworks = wanted.frameworks_on("linux-64")
        target = {MODEL_TARGET: _model_machine(frameworks)}
        model = _plan_for_gpus(target, _for_model(narrowed, frameworks), catalog, ())
        if not model.groups and len(frameworks) > 1:
            frameworks = frameworks[:1]
            model = _plan_for_gpus(target, _for_model(narrowed, frameworks), catalog, ())
        if not model.groups:
            return model
        groups = [group._replace(wanted=_for_model(leeway, frameworks)) for group in model.groups]
        return _with_cpu_groups(Plan(groups, notes, is_model_only=True), given, wanted, catalog)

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


def _plan_for_gpus(given: Targets, wanted: Constraints, catalog: Catalog, earlier: Sequence[PartialStack]) -> Plan:
    wanted, notes = with_reachable_date(wanted, catalog)
    targets = {
        name: with_default_gpus(machine._replace(os=machine.os or "linux"), wanted, catalog)
        for name, machine in given.items()
    }
    for name, machine in targets.items():
        if lone_refusal := refusal_of_one_among_several(machine, wanted, catalog):
            return _refused(name, targets, *lone_refusal)
    kinds = {_Kind.of(machine): machine for machine in targets.values()}
    alone = {kind: select([machine], wanted, catalog) for kind, machine in kinds.items()}
    own_releases: dict[str, Numbers] = {}
    for name, machine in targets.items():
        selection = alone[_Kind.of(machine)]
        if not selection.best:
            return _refused(name, targets, _refusal(machine, wanted, selection, catalog), selection)
        own_releases[name] = selection.best.stack.release

    shared = _same_release_everywhere(list(kinds.values()), wanted, catalog)
    # The packages may hold every platform further back, and none may get ahead of the others.
    leeway = wanted if shared == wanted else _up_to(shared, wanted)
    groups: list[Group] = []
    contests: list[Contest] = []
    for machines in _sharing_groups(list(kinds.values()), shared, catalog):
        if kept := _first_kept(machines, earlier, shared, catalog):
            selection = Selection(kept, [])
        elif len(kinds) == 1:
            selection = alone[_Kind.of(machines[0])]
        else:
            selection = select(machines, shared, catalog)
        best = selection.best
        assert best, "a partition holds only groups that some stack serves"
        served = {_Kind.of(machine) for machine in machines}
        members = {name: machine for name, machine in targets.items() if _Kind.of(machine) in served}
        groups.append(group_of(members, best, leeway, catalog))
        contests.append(Contest(list(members.values()), selection.losers))
        notes += advise(machines, wanted, selection, catalog)
        if best.candidate.partners:
            by_itself = each_alone(machines, wanted, catalog)
            notes += what_holds_each_back(best, by_itself)
            of_partners = [by_itself[build.framework].losers for build in best.candidate.partners]
            contests += [Contest(list(members.values()), losers) for losers in of_partners if losers]

    for group in groups:
        notes += _assumptions(group, given, catalog)
        notes += _targets_holding_back(group, own_releases)
        notes += _kept_on_cpu(group)
    of_stacks = [item for group in groups for item in group.findings]
    return Plan(groups, worst_first([*of_stacks, *notes]), contests)


def findings_after_moves(plan: Plan, groups: Sequence[Group], given: Targets, catalog: Catalog) -> list[Finding]:
    """Return a plan's findings once the project's packages have given its groups their final stacks."""
    if [group.stack for group in groups] == [group.stack for group in plan.groups]:
        return plan.findings
    findings = [item for item in plan.findings if item.code in ("as-of-moved", "package-holds-back")]
    for group in () if plan.is_model_only else groups:
        findings += [*group.findings, *_assumptions(group, given, catalog), *_kept_on_cpu(group)]
        if group.candidate.partners:
            by_itself = each_alone(list(group.targets.values()), group.wanted, catalog)
            findings += what_holds_each_back(Choice(group.candidate, []), by_itself)
    return worst_first(findings)


def _refused(name: str, targets: Targets, findings: list[Finding], selection: Selection) -> Plan:
    """Return the plan without a stack, for a target that has none."""
    obstacle, *advice = findings
    obstacle = obstacle._replace(message=_prefix(name, targets) + obstacle.message)
    return Plan([], [obstacle, *advice], [Contest([targets[name]], selection.losers)])


def _refusal(machine: Machine, wanted: Constraints, selection: Selection, catalog: Catalog) -> list[Finding]:
    if len(wanted.frameworks_on(machine.platform)) > 1:
        return [pair_in_the_way([machine], wanted, catalog)]
    return explain_refusal([machine], wanted, selection, catalog)


def _up_to(one_release: Constraints, wanted: Constraints) -> Constraints:
    lead = wanted.frameworks_on("win-64")[0]
    return wanted.narrowed(lead, f"<={pinned_version(one_release.wishes[lead].releases)}")


def group_of(targets: dict[str, Machine], best: Choice, wanted: Constraints, catalog: Catalog) -> Group:
    """Return the group of these targets with this stack."""
    stack, platform = best.stack.as_partial(), best.build.platform
    waived = crossed_limits(wanted.packages, stack, platform, catalog)
    findings = [*best.findings, *warnings_about(waived, stack)]
    if best.candidate.partners:
        run = together.run_together(best.stack) if platform == "linux-64" else None
    else:
        run = catalog.of(stack.lead).run_of(best.stack, platform)
    return Group(targets, best.candidate, findings, run, wanted, waived)


def _prefix(name: str, targets: Targets) -> str:
    """Return the start of a message about one target, which names it only if there are others."""
    return f"{name}: " if len(targets) > 1 else ""


def _on(platform: Platform, machines: list[Machine]) -> list[Machine]:
    return [machine for machine in machines if machine.platform == platform]


def _sharing_groups(machines: list[Machine], wanted: Constraints, catalog: Catalog) -> Iterator[list[Machine]]:
    for platform in sorted({machine.platform for machine in machines}):
        yield from partition(_on(platform, machines), wanted, catalog)


def _first_kept(
    machines: list[Machine], earlier: Sequence[PartialStack], wanted: Constraints, catalog: Catalog
) -> Choice | None:
    for stack in earlier:
        if kept := keep_earlier(machines, stack, wanted, catalog):
            return kept
    return None


def _same_release_everywhere(machines: list[Machine], wanted: Constraints, catalog: Catalog) -> Constraints:
    """Hold Linux to the release that Windows gets, if that runs there. They share no lock, but they share code."""
    windows, linux = _on("win-64", machines), _on("linux-64", machines)
    best = select(windows, wanted, catalog).best if windows and linux else None
    if not best:
        return wanted
    same = wanted.with_releases(best.stack.lead, f"=={without_variant(best.stack.version)}")
    return same if select(linux, same, catalog).best else wanted


def _assumptions(group: Group, given: Targets, catalog: Catalog) -> Iterator[Finding]:
    """Say what was assumed for each part that a target's description left out."""
    for name, machine in group.targets.items():
        prefix = _prefix(name, given)
        if not given[name].os:
            yield finding("assumed-linux", "note", f"{prefix}assuming Linux", "give --os for Windows or WSL2")
        if not given[name].gpus and machine.gpus:
            message = prefix + _assumed_gpus(machine, group.stack)
            yield finding("assumed-gpus", "note", message, "describe the real machine with --gpu and --driver")
        if not machine.driver and not machine.max_cuda:
            message = prefix + _assumed_driver(machine, group.stack, catalog)
            yield finding("assumed-driver", "note", message, "give --driver to have it checked")


def _kept_on_cpu(group: Group) -> Iterator[Finding]:
    for framework in group.wanted.kept_on_cpu(group.platform):
        message = f"{TITLES[framework]} is installed too, outside the stack and not for the GPU"
        yield finding("framework-on-cpu", "note", message, "none needed")


def _assumed_gpus(machine: Machine, stack: Stack) -> str:
    capabilities = [show(gpu.capability) for gpu in machine.gpus if gpu.capability]
    message = f"no GPU is known, so this is for compute capabilities {capabilities[0]} to {capabilities[-1]}"
    if len(capabilities) < len(DEFAULT_RANGE):
        whole = f"{show(DEFAULT_RANGE[0])} to {show(DEFAULT_RANGE[-1])}"
        message += f", the part of the default range ({whole}) that {stack.title} serves"
    return message


def _assumed_driver(machine: Machine, stack: Stack, catalog: Catalog) -> str:
    for_all = oldest_driver(machine, stack, catalog)
    for_first = oldest_driver(machine._replace(gpus=machine.gpus[:1]), stack, catalog)
    message = f"the driver is unknown; this stack needs driver {for_all} or later"
    if for_first != for_all:
        message += f" ({for_first} is enough for the older GPUs)"
    return message


def _targets_holding_back(group: Group, own_releases: Mapping[str, Numbers]) -> Iterator[Finding]:
    """Name the targets for whose sake others get an older release than they would alone."""
    chosen = group.stack.release
    held = [name for name in group.targets if own_releases[name] > chosen]
    holding = [name for name in group.targets if name not in held]
    if not holding:  # a target of the other platform
        holding = [name for name, release in own_releases.items() if release == chosen]
    if held and holding:
        newest = show(min(own_releases[name] for name in held))
        message = f"{', '.join(holding)} holds {', '.join(held)} back at {group.stack.title}"
        fix = f"give {', '.join(holding)} an environment of its own, and the rest can have {newest}"
        yield finding("target-holds-back", "note", message, fix)
