"""The fewest stacks that serve a set of targets, and the plan that results."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from envbuilder.catalog.model import Catalog
from envbuilder.machine.model import Machine
from envbuilder.model.findings import Finding, finding, verdict, worst_first
from envbuilder.model.versions import numbers, show
from envbuilder.selection import advice
from envbuilder.selection.candidates import Candidate, Constraints, releases, variants
from envbuilder.selection.choose import DEFAULT_RANGE, Attempt, Selection, attempt, keep, select, with_default_gpus
from envbuilder.selection.rules import judge
from envbuilder.selection.stack import Stack

Targets = Mapping[str, Machine]


class Group(NamedTuple):
    """Targets of one platform that share a stack, and so a lock."""

    targets: dict[str, Machine]
    candidate: Candidate
    findings: list[Finding]
    losers: list[Attempt]
    run: dict[str, Any] | None  # the record of this very stack being installed and run, if it was

    @property
    def stack(self) -> Stack:
        return self.candidate.stack


class Plan(NamedTuple):
    """No groups means that some target cannot be served; `findings` then says why."""

    groups: list[Group]
    findings: list[Finding]
    refused: tuple[Sequence[Machine], list[Attempt]] = ((), [])

    def contests(self) -> list[tuple[Sequence[Machine], list[Attempt]]]:
        """For each choice that was made or failed, its machines and the builds that lost."""
        return [(list(group.targets.values()), group.losers) for group in self.groups] or [self.refused]

    def to_json(self) -> dict[str, Any]:
        first = self.groups[0].stack if self.groups else None
        return {
            "pins": first.pins() if first else None,
            "source": first.source if first else None,
            "verdict": verdict(self.findings),
            "groups": [
                {"targets": list(g.targets), "pins": g.stack.pins(), "source": g.stack.source} for g in self.groups
            ],
            "installed_and_run": bool(self.groups) and all(group.run for group in self.groups),
            "findings": [item.to_json() for item in self.findings],
        }


def make_plan(given: Targets, wanted: Constraints, catalog: Catalog, earlier: Sequence[Stack] = ()) -> Plan:
    """A stack in `earlier` is kept wherever it still serves."""
    targets = {name: with_default_gpus(m._replace(os=m.os or "linux"), wanted, catalog) for name, m in given.items()}
    kinds = {_kind(machine): machine for machine in targets.values()}
    alone = {kind: select([machine], wanted, catalog) for kind, machine in kinds.items()}
    for name, machine in targets.items():
        if not alone[_kind(machine)].best:
            found = advice.refusal([machine], wanted, alone[_kind(machine)], catalog)
            found[0] = found[0]._replace(message=f"{name}: {found[0].message}") if len(targets) > 1 else found[0]
            return Plan([], found, ([machine], alone[_kind(machine)].losers))
    shared = _same_release_everywhere(list(kinds.values()), wanted, catalog)
    groups, notes = list[Group](), list[Finding]()
    for platform in sorted({machine.platform for machine in kinds.values()}):
        here = [machine for machine in kinds.values() if machine.platform == platform]
        for machines in _partition(here, shared, catalog):
            fresh = alone[_kind(machines[0])] if len(kinds) == 1 else select(machines, shared, catalog)
            kept = next(filter(None, (keep(machines, stack, shared, catalog) for stack in earlier)), None)
            selection = Selection(kept, []) if kept else fresh
            assert selection.best and selection.best.candidate
            members = {name: m for name, m in targets.items() if _kind(m) in map(_kind, machines)}
            run = catalog.runs.get(selection.best.stack.key) if platform == "linux-64" else None
            groups.append(Group(members, selection.best.candidate, selection.best.findings, selection.losers, run))
            notes += advice.advise(machines, wanted, selection, catalog)
    for group in groups:
        notes += _assumptions(group, given, catalog)
        notes += _held_back(group, targets, alone)
    return Plan(groups, worst_first([*(item for group in groups for item in group.findings), *notes]))


def _kind(machine: Machine) -> tuple[object, ...]:
    """All that the rules look at."""
    capabilities = frozenset(gpu.capability for gpu in machine.gpus)
    return machine.os, capabilities, machine.driver, machine.max_cuda, machine.arch, machine.glibc, machine.avx


def _same_release_everywhere(machines: list[Machine], wanted: Constraints, catalog: Catalog) -> Constraints:
    """Windows and Linux cannot share a lock, but a team's code wants one TensorFlow if one fits all."""
    windows, linux = ([machine for machine in machines if machine.platform == p] for p in ("win-64", "linux-64"))
    best = select(windows, wanted, catalog).best if windows and linux else None
    same = wanted._replace(tensorflow=f"=={best.stack.tensorflow}") if best else wanted
    return same if best and select(linux, same, catalog).best else wanted


def _partition(machines: list[Machine], wanted: Constraints, catalog: Catalog) -> list[list[Machine]]:
    if len(machines) == 1 or select(machines, wanted, catalog).best:
        return [machines]
    # For each set of machines that some stack serves, the best such stack. There are few distinct sets.
    served: dict[frozenset[int], tuple[object, ...]] = {}
    for order, (build, partial) in enumerate(releases(catalog, wanted, machines[0].platform)):
        possible = [
            i for i, machine in enumerate(machines) if attempt([machine], build, partial, wanted, catalog).candidate
        ]
        for candidate in variants(catalog, build, partial) if possible else ():
            verdicts = {i: verdict(judge(machines[i], candidate.stack, catalog)) for i in possible}
            for risky in (False, True):
                members = frozenset(i for i, v in verdicts.items() if v == "ok" or (risky and v != "broken"))
                served.setdefault(members, (build.source != "pypi", risky, order))
    ranked = sorted(filter(None, served), key=lambda members: served[members])
    covers = (
        combination
        for size in range(2, len(machines) + 1)
        for combination in itertools.combinations(ranked, size)
        if len(frozenset().union(*combination)) == len(machines)
    )
    first = next(covers)
    rivals = [first, *itertools.takewhile(lambda cover: len(cover) == len(first), covers)]
    # Each machine goes to the best stack that serves it, and the cover wins that leaves the worst-off best off.
    shares = [[next(members for members in cover if i in members) for i in range(len(machines))] for cover in rivals]
    owner = min(shares, key=lambda share: sorted((served[members] for members in share), reverse=True))
    return [
        [m for i, m in enumerate(machines) if owner[i] == members] for members in sorted(set(owner), key=ranked.index)
    ]


def _assumptions(group: Group, given: Targets, catalog: Catalog) -> Iterator[Finding]:
    for name, machine in group.targets.items():
        prefix = f"{name}: " if len(given) > 1 else ""
        if not given[name].os:
            yield finding("assumed-linux", "note", f"{prefix}assuming Linux", "give --os for Windows or WSL2")
        if not given[name].gpus and machine.gpus:
            low, high = (show(machine.gpus[end].capability or ()) for end in (0, -1))
            message = f"{prefix}no GPU is known, so this is for compute capabilities {low} to {high}"
            if len(machine.gpus) < len(DEFAULT_RANGE):
                message += (
                    f", the part of the default range (6.0 to 9.0) that TensorFlow {group.stack.tensorflow} serves"
                )
            yield finding("assumed-gpus", "note", message, "describe the real machine with --gpu and --driver")
        if not machine.driver and not machine.max_cuda:
            ends = [machine._replace(gpus=gpus) for gpus in (machine.gpus[:1], machine.gpus)]
            least, most = (advice.oldest_driver(end, group.stack, catalog) for end in ends)
            message = f"{prefix}the driver is unknown; this stack needs driver {most} or later"
            message += f" ({least} is enough for the older GPUs)" if least != most else ""
            yield finding("assumed-driver", "note", message, "give --driver to have it checked")


def _held_back(group: Group, targets: Targets, alone: Mapping[tuple[object, ...], Selection]) -> Iterator[Finding]:
    own = {name: numbers(best.stack.tensorflow or "") for name, m in targets.items() if (best := alone[_kind(m)].best)}
    chosen = numbers(group.stack.tensorflow or "")
    others = [name for name in group.targets if own[name] > chosen]
    culprits = [name for name in group.targets if own[name] <= chosen] or [n for n in targets if own[n] == chosen]
    if others and culprits:
        newest = show(min(own[name] for name in others))
        message = f"{', '.join(culprits)} holds {', '.join(others)} back at TensorFlow {group.stack.tensorflow}"
        fix = f"give {', '.join(culprits)} an environment of its own, and the rest can have {newest}"
        yield finding("target-holds-back", "note", message, fix)
