"""A plan: groups of targets that each share a stack, and what is to be said of them."""

from collections.abc import Sequence
from typing import NamedTuple

from envbuilder.catalog.model import Candidate, Catalog, Run
from envbuilder.frameworks import together
from envbuilder.frameworks.known_faults import rehearsal_of
from envbuilder.machine.model import Machine
from envbuilder.model.findings import Finding
from envbuilder.model.kinds import Platform
from envbuilder.model.stack import Stack
from envbuilder.model.versions import Numbers
from envbuilder.selection.choose import (
    Attempt,
    Choice,
)
from envbuilder.selection.companions import Limit, crossed_limits, warnings_about
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.rules import cases_of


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


def group_of(targets: dict[str, Machine], best: Choice, wanted: Constraints, catalog: Catalog) -> Group:
    """Return the group of these targets with this stack."""
    stack, platform = best.stack.as_partial(), best.build.platform
    waived = crossed_limits(wanted.packages, stack, platform, catalog)
    findings = [*best.findings, *warnings_about(waived, stack)]
    if best.candidate.partners:
        run = together.run_together(best.stack) if platform == "linux-64" and not stack.is_cpu_only else None
    else:
        run = catalog.of(stack.lead).run_of(best.stack, platform)
    return Group(targets, best.candidate, findings, run, wanted, waived)
