"""Solve one group, and change the stack or loosen what envbuilder itself asks for until the project's packages fit."""

from collections.abc import Sequence
from typing import NamedTuple

from envbuilder.locking.job import LockJob
from envbuilder.locking.needs import Need
from envbuilder.locking.search.floors import Floors, Level
from envbuilder.locking.search.moves import Moves
from envbuilder.locking.search.named import NamedPackages
from envbuilder.locking.search.ranges import ranges_needed, releases_needed
from envbuilder.locking.solve import Failure, Solution, StackSolver
from envbuilder.locking.solver_requests import Steering
from envbuilder.model.specifiers import bound_of, normalise, satisfies
from envbuilder.registry import failures
from envbuilder.selection.candidates import every_release
from envbuilder.selection.companions import pairings_with_needs, side_limits
from envbuilder.selection.plans import Group
from envbuilder.selection.recipe import NO_VERSION, limits_of

_MOST_SOLVES = 40
_MOST_MOVES = 10  # for one set of floors
# Old projects took their conda packages from Anaconda, and conda-forge may have had them only so many days later.
_CONDA_DELAYS = (180, 730, 36500)  # the last stands for any day


class Solved(NamedTuple):
    """A group with the stack that the packages chose, and its packages."""

    group: Group
    solution: Solution
    moved_by: Sequence[Failure] = ()  # the failures that led from the search's first stack to this one
    conda_delay: int = 0  # the days by which conda's packages may be younger than `as_of`


class Unsolved(NamedTuple):
    """Every failure of a search that found nothing, in order."""

    failures: list[Failure]

    @property
    def need(self) -> Need | None:
        """What the search stopped for, if it was a framework or a CUDA that the stack lacks."""
        return self.failures[-1].need


def first_steering(group: Group, job: LockJob) -> Steering:
    """Return what steers conda's side, which is known before any package is listed."""
    if not job.spec.conda:
        return Steering()
    releases = every_release(job.catalog, group.wanted._replace(source="pypi"), group.platform)
    return Steering(other_releases=list(dict.fromkeys(release.version for release in releases)))


class Search:
    """One search, which starts from the planned group. `wheels_only` are packages that must not be compiled."""

    def __init__(
        self, planned: Group, job: LockJob, named: NamedPackages, solver: StackSolver, wheels_only: frozenset[str]
    ) -> None:
        self._planned = planned
        self._job = job
        self._named = named
        self._solver = solver
        self._floors = Floors(named, job.catalog)
        self._moves = Moves(planned, job, named)
        self._start = self._moves.starting_point()
        self._steering = first_steering(planned, job)._replace(wheels_only=wheels_only)
        self._firm: dict[str, str] = {}  # the floors that were in a conflict, which the next stack must meet
        self._banned: set[str] = set()  # packages that would write over the stack
        self._moved_by: list[Failure] = []
        self._unbuildable: set[str] = set()  # preferred versions that failed to build

    def run(self) -> Solved | Unsolved:
        """Solve again and again, until the packages fit or nothing is left to try."""
        group: Group | None = self._start
        history: list[Failure] = []
        while group and len(history) < _MOST_SOLVES:
            result = self._solver.solve(group, self._steering_for(group, self._floors.bounds(group)))
            if isinstance(result, Failure):
                history.append(result)
                group = self._next_try(result)
                continue
            brought = self._companions_that_need_more(group, result)
            group = group._replace(brought=group.brought | brought)
            if not brought or self._has_what_companions_need(group, result):
                return Solved(group, result, self._moved_by, self._steering.conda_delay)
        return Unsolved(history)

    def _steering_for(self, group: Group, floors: dict[str, str]) -> Steering:
        bounds = floors | dict.fromkeys(self._banned, NO_VERSION)
        preferences = self._named.preferences_on(group.stack.python)
        preferred = {name: version for name, version in preferences.items() if name not in self._unbuildable}
        return self._steering._replace(bounds=bounds, preferred=preferred)

    def _next_try(self, failure: Failure) -> Group | None:
        """Take the mildest step that may mend a failure, and return the group to try after it."""
        group = failure.group
        if failure.need:
            return None
        if self._job.settings.offline or failures.lacks_dates(failure.explanation):  # then it need be no conflict
            return None
        # A registry that lacks the stack is no reason for another, unless that stack was only a guess.
        is_guess = failure.manager == "pip" and group.stack != self._planned.stack
        if not failure.involves(self._job.spec) and not is_guess:
            return None
        if failure.intruders:
            return self._without_intruders(failure)
        unbuildable = failures.failed_to_build(failure.explanation)
        if unbuildable and unbuildable in self._steering_for(group, {}).preferred:
            self._unbuildable.add(unbuildable)
            return group
        floors = self._floors.bounds(group) if failure.manager == "pip" else {}
        blamed = failure.names & floors.keys()

        # A package that merely came out after the stack's release is no reason for an older stack.
        may_be_too_young = blamed and not ranges_needed(failure)
        if may_be_too_young and self._floors.lower(floors.keys() - self._firm.keys(), group, Level.ERA):
            return group
        self._firm |= {name: floors[name] for name in blamed}
        if moved := self._moved(failure):
            return moved
        return self._with_less_asked([*self._moved_by, failure])

    def _with_less_asked(self, dead_end: list[Failure]) -> Group | None:
        """Ask for less, since no stack meets all that is asked. `dead_end` are the failures since the first stack."""
        # An ancient release is no cure for one that would write over the stack.
        lowest = Level.NONE if self._job.allows_ancient and not self._banned else Level.RECENT
        for failure in reversed(dead_end):
            if failure.manager == "pip" and self._floors.lower(failure.names, failure.group, lowest):
                return self._restarted()
            if steering := self._steering_after(failure):
                self._steering = steering
                return self._restarted()
        for place, failure in enumerate(dead_end):
            if group := self._with_limits_waived(failure):
                self._moved_by = dead_end[:place]
                return group
        return None

    def _steering_after(self, failure: Failure) -> Steering | None:
        """Return another way to ask the solvers, for a failure that no stack or floor avoids."""
        steering = self._steering
        if failure.manager == "pip":
            # uv stops at a release that does not build, though another may have a wheel.
            package = failures.failed_to_build(failure.explanation)
            if not package or package in steering.wheels_only or self._job.builds.is_forbidden:
                return None
            return steering._replace(wheels_only=steering.wheels_only | {package})
        if steering.other_releases and releases_needed(failure):
            return steering._replace(other_releases=())
        longer_delays = [days for days in _CONDA_DELAYS if days > steering.conda_delay]
        if longer_delays and failures.is_about_date(failure.explanation):
            return steering._replace(conda_delay=longer_delays[0])
        return None

    def _moved(self, failure: Failure) -> Group | None:
        if self._banned or len(self._moved_by) >= _MOST_MOVES:
            return None
        moved = self._moves.after(failure, self._steering_for(failure.group, self._firm))
        if moved:
            self._moved_by.append(failure)
        return moved

    def _restarted(self) -> Group:
        """Go back to the first stack, which may do now."""
        self._moves.forget_failures()
        self._firm, self._moved_by = {}, []
        return self._start

    def _without_intruders(self, failure: Failure) -> Group | None:
        """Look for releases of the user's packages that do not bring them."""
        if failure.manager == "conda" or self._banned.issuperset(failure.intruders):
            return None
        self._banned.update(failure.intruders)
        return failure.group

    def _with_limits_waived(self, failure: Failure) -> Group | None:
        """Give up the limits that a failure is about, unless the stack cannot run without them."""
        group, catalog = failure.group, self._job.catalog
        limits = [*side_limits(group.stack.as_partial(), catalog), *limits_of(group, catalog)]
        waivable = [limit for limit in limits if not limit.is_binding and limit not in group.waived]
        in_the_way = [limit for limit in waivable if limit.name in failure.names]
        return group._replace(waived=[*group.waived, *in_the_way]) if in_the_way else None

    def _companions_that_need_more(self, group: Group, solution: Solution) -> frozenset[str]:
        """Return the packages that came in with others, and whose undeclared needs were not asked for yet."""
        asked = {bound.name for bound in group.wanted.packages} | group.brought
        unasked = {normalise(package.name) for package in solution.pip.packages} - asked
        pairings = pairings_with_needs(unasked, group.stack.as_partial(), self._job.catalog)
        return frozenset(pairing.package for pairing in pairings)

    def _has_what_companions_need(self, group: Group, solution: Solution) -> bool:
        """Return whether a solution meets the needs of the packages that came in with others."""
        versions = {package.name: package.version for package in solution.pip.packages}
        pairings = pairings_with_needs(group.brought, group.stack.as_partial(), self._job.catalog)
        needs = [bound_of(need) for pairing in pairings for need in pairing.needs]
        return all(name in versions and satisfies(versions[name], specifier) for name, specifier, _ in needs)
