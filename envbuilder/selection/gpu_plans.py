"""Plan the targets that have GPUs: the fewest stacks that serve them all, or the refusal of one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from envbuilder.catalog.model import Catalog
from envbuilder.machine.model import Machine, Targets
from envbuilder.model.findings import Finding, finding, worst_first
from envbuilder.model.kinds import Platform, System
from envbuilder.model.specifiers import pinned_version
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import Driver, Numbers, show, without_variant
from envbuilder.selection import refusal
from envbuilder.selection.advice import advise
from envbuilder.selection.assumptions import assumptions_about, kept_on_cpu, prefix_for
from envbuilder.selection.choose import (
    Choice,
    Selection,
    keep_earlier,
    select,
    with_default_gpus,
)
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.cover import partition
from envbuilder.selection.era import with_reachable_date
from envbuilder.selection.plans import Contest, Group, Plan, group_of
from envbuilder.selection.sharing import each_alone, pair_in_the_way, refusal_of_one_among_several, what_holds_each_back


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


def plan_for_gpus(given: Targets, wanted: Constraints, catalog: Catalog, earlier: Sequence[PartialStack]) -> Plan:
    """Return the plan of some GPU targets. A stack in `earlier` is kept wherever it still serves."""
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
            notes += what_holds_each_back(best, by_itself, catalog)
            of_partners = [by_itself[build.framework].losers for build in best.candidate.partners]
            contests += [Contest(list(members.values()), losers) for losers in of_partners if losers]

    for group in groups:
        notes += assumptions_about(group, given, catalog)
        notes += _targets_holding_back(group, own_releases)
        notes += kept_on_cpu(group)
    of_stacks = [item for group in groups for item in group.findings]
    return Plan(groups, worst_first([*of_stacks, *notes]), contests)


def _refused(name: str, targets: Targets, findings: list[Finding], selection: Selection) -> Plan:
    """Return the plan without a stack, for a target that has none."""
    obstacle, *advice = findings
    obstacle = obstacle._replace(message=prefix_for(name, targets) + obstacle.message)
    return Plan([], [obstacle, *advice], [Contest([targets[name]], selection.losers)])


def _refusal(machine: Machine, wanted: Constraints, selection: Selection, catalog: Catalog) -> list[Finding]:
    if len(wanted.frameworks_on(machine.platform)) > 1:
        return [pair_in_the_way([machine], wanted, catalog)]
    return refusal.explain_refusal([machine], wanted, selection, catalog)


def _up_to(one_release: Constraints, wanted: Constraints) -> Constraints:
    lead = wanted.frameworks_on("win-64")[0]
    return wanted.narrowed(lead, f"<={pinned_version(one_release.wishes[lead].releases)}")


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
