"""Divide machines of one platform among the fewest stacks that serve them all."""

import itertools
from typing import NamedTuple

from envbuilder.catalog.model import Candidate, Catalog
from envbuilder.machine.model import Machine
from envbuilder.model.findings import verdict
from envbuilder.selection.candidates import Release, candidates_of, matching_releases
from envbuilder.selection.choose import select, try_release
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.rules import judge

Members = frozenset[int]  # machines, by their places in the list


class _Cost(NamedTuple):
    """How poor a stack is for the machines that it serves. Lower is better."""

    is_conda: bool
    is_risky: bool
    age: int


def partition(machines: list[Machine], wanted: Constraints, catalog: Catalog) -> list[list[Machine]]:
    """Return groups that can each share a stack. Every machine must have some stack by itself."""
    if len(machines) == 1 or select(machines, wanted, catalog).best:
        return [machines]
    costs = _served_sets(machines, wanted, catalog)
    best_first = sorted(costs, key=lambda members: costs[members])

    def assign(cover: tuple[Members, ...]) -> list[Members]:
        """Give each machine to the best stack of the cover that serves it."""
        return [next(members for members in cover if index in members) for index in range(len(machines))]

    def worst_off_first(assignment: list[Members]) -> list[_Cost]:
        return sorted((costs[members] for members in assignment), reverse=True)

    assignment = min(map(assign, _smallest_covers(best_first, len(machines))), key=worst_off_first)
    return [
        [machine for machine, own in zip(machines, assignment, strict=True) if own == members]
        for members in best_first
        if members in assignment
    ]


def _served_sets(machines: list[Machine], wanted: Constraints, catalog: Catalog) -> dict[Members, _Cost]:
    """Return each set of machines that some stack serves, with the cost of the first such stack. There are few."""
    costs: dict[Members, _Cost] = {}
    for age, release in enumerate(matching_releases(catalog, wanted, machines[0].platform)):
        possible = {
            index: machine
            for index, machine in enumerate(machines)
            if try_release([machine], release, wanted, catalog).candidate
        }
        if not possible:
            continue
        is_conda = release.build.source == "conda"
        for candidate in _stacks_to_try(list(possible.values()), release, wanted, catalog):
            stack = candidate.stack.as_partial()
            verdicts = {index: verdict(judge(machine, stack, catalog)) for index, machine in possible.items()}
            sound = frozenset(index for index in verdicts if verdicts[index] == "ok")
            usable = frozenset(index for index in verdicts if verdicts[index] != "broken")
            costs.setdefault(sound, _Cost(is_conda, is_risky=False, age=age))
            costs.setdefault(usable, _Cost(is_conda, is_risky=True, age=age))
    return {members: cost for members, cost in costs.items() if members}


def _stacks_to_try(machines: list[Machine], release: Release, wanted: Constraints, catalog: Catalog) -> list[Candidate]:
    """Return a release's stacks. With other frameworks those are too many, so only each machine's own best counts."""
    if len(wanted.frameworks_on(machines[0].platform)) == 1:
        return candidates_of(catalog, release)
    return list(filter(None, (try_release([machine], release, wanted, catalog).candidate for machine in machines)))


def _smallest_covers(sets: list[Members], count: int) -> list[tuple[Members, ...]]:
    """Return every way to hold all `count` machines in the least number of sets."""
    for size in range(2, count + 1):
        covers = [each for each in itertools.combinations(sets, size) if len(frozenset().union(*each)) == count]
        if covers:
            return covers
    return []
