"""Choose the next stack to try, among those that the targets can run."""

import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from envbuilder.cuda.packages import is_cuda_package
from envbuilder.frameworks.names import framework_of, names_in_requirements
from envbuilder.locking.job import LockJob
from envbuilder.locking.pip_solve import resolve
from envbuilder.locking.search.named import NamedPackages
from envbuilder.locking.search.partners import partners_in, with_other_partner
from envbuilder.locking.search.ranges import ranges_needed, releases_needed
from envbuilder.locking.solve import Failure
from envbuilder.locking.solver_requests import TENSORFLOW_NAMES, Steering, projects_request
from envbuilder.model.errors import UnresolvableError
from envbuilder.model.package_names import conda_name, pypi_name
from envbuilder.model.specifiers import both, satisfies
from envbuilder.model.stack import Stack
from envbuilder.model.versions import Numbers, without_variant
from envbuilder.registry import failures
from envbuilder.selection.choose import Choice, Rank
from envbuilder.selection.companions import Limit, paired_limits, side_limits
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.feasible import Range, feasible_ranges
from envbuilder.selection.plans import Group, group_of
from envbuilder.selection.recipe import bounds_of, limits_of, recipe_of


class _Unfitness(NamedTuple):
    """How badly a Python suits the project. Lower is better, and the first count outweighs the second."""

    misfits: int
    unfit_preferences: int


class Moves:
    """The stacks that one search has left, which each failure narrows."""

    def __init__(self, planned: Group, job: LockJob, named: NamedPackages) -> None:
        self._planned = planned
        self._job = job
        self._named = named
        self._left: list[Range] | None = None
        self._for_partners = planned.wanted  # as the failures so far have narrowed it
        self._unfitness_of: dict[Numbers, _Unfitness] = {}

    def starting_point(self) -> Group:
        """Return the planned group; or, if the packages are not made for its Python, the best with one that suits."""
        python = self._planned.stack.python
        has_earlier_lock = bool(self._job.packages_to_keep(self._planned))
        has_misfits = self._named.misfits(python, with_kept=False)
        if not has_misfits and (has_earlier_lock or not self._named.unfit_preferences(python)):
            return self._planned
        if not self._ranges or self._unfitness(self._ranges[0].python) >= self._unfitness(python):
            return self._planned
        return self._group(self._ranges[0].choices[0])

    def forget_failures(self) -> None:
        """Make every stack a candidate again, since the requirements have changed."""
        self._left = None
        self._for_partners = self._planned.wanted

    def after(self, failure: Failure, steering: Steering) -> Group | None:
        """Return the best stack that may not fail in the same way; None if there is none."""
        needed = ranges_needed(failure)
        is_leads_fault = failure.group.stack.lead in needed or (not needed and self._is_about_release(failure))
        if partners_in(failure) and not is_leads_fault:
            return self._with_other_partner(failure)
        moved = self._with_other_lead(failure, steering)
        return moved or (self._with_other_partner(failure) if partners_in(failure) else None)

    def _with_other_partner(self, failure: Failure) -> Group | None:
        wanted = with_other_partner(failure, self._for_partners, self._job.catalog)
        if not wanted:
            return None
        self._for_partners = wanted
        self._left = self._ranges_within(wanted)
        return self._group(self._left[0].choices[0]) if self._left else None

    def _with_other_lead(self, failure: Failure, steering: Steering) -> Group | None:
        if not self._may_another_help(failure):
            return None
        narrowed = [
            each._replace(choices=[choice for choice in each.choices if self._may_avoid(failure, choice)])
            for each in (self._ranges if self._left is None else self._left)
        ]
        self._left = sorted((each for each in narrowed if each.choices), key=self._order)
        for each in list(self._left):
            if self._is_evident(each.choices, failure):
                return self._group(each.choices[0])
            try:
                if choice := self._chosen_by_uv(each.choices, steering):
                    return self._group(choice)
            except UnresolvableError as error:
                explanation = failures.explanation_in(str(error))
                if not self._may_another_help(Failure(self._group(each.choices[0]), "pip", explanation)):
                    return None
            self._left.remove(each)
        return None

    @functools.cached_property
    def _ranges(self) -> list[Range]:
        """All that the targets can run from the planned source, those with a Python that suits the packages first."""
        return self._ranges_within(self._planned.wanted)

    def _ranges_within(self, wanted: Constraints) -> list[Range]:
        planned = self._planned
        wanted = wanted._replace(source=planned.stack.source)
        ranges = feasible_ranges(list(planned.targets.values()), wanted, self._job.catalog)
        return sorted(ranges, key=self._order)

    def _order(self, candidates: Range) -> tuple[int, Rank, int]:
        misfits, unfit_preferences = self._unfitness(candidates.python)
        return misfits, candidates.choices[0].rank, unfit_preferences

    def _unfitness(self, python: Numbers) -> _Unfitness:
        if python not in self._unfitness_of:
            misfits, preferences = self._named.misfits(python), self._named.unfit_preferences(python)
            self._unfitness_of[python] = _Unfitness(len(misfits), len(preferences))
        return self._unfitness_of[python]

    def _is_evident(self, choices: Sequence[Choice], failure: Failure) -> bool:
        """Return whether the newest of these is the one to try, so that uv need not be asked."""
        if not self._admits(failure.group.stack, failure):  # it was a limit of our own, which these do not have
            return True
        is_one_minor = choices[0].build.minor == choices[-1].build.minor
        is_other_python_only = choices[0].stack.version == failure.group.stack.version
        return is_one_minor or is_other_python_only or failure.manager == "conda" or bool(releases_needed(failure))

    def _group(self, choice: Choice) -> Group:
        return group_of(self._planned.targets, choice, self._planned.wanted, self._job.catalog)

    def _may_another_help(self, failure: Failure) -> bool:
        """Return whether a failure is about the Python or the release. CUDA follows the GPU, not the packages."""
        is_cuda_open = failure.group.candidate.build.recipe != "own"
        if failure.manager == "pip" and is_cuda_open and any(map(is_cuda_package, failure.names)):
            return False
        return self._is_about_release(failure) or failures.is_about_python(failure.explanation)

    def _is_about_release(self, failure: Failure) -> bool:
        lead = failure.group.stack.lead
        of_lead = names_in_requirements(lead)
        recipe = recipe_of(failure.group, self._job.catalog)
        limited = [limit.name for limit in limits_of(failure.group, self._job.catalog) if not limit.is_for_cuda]
        if failure.manager == "conda":
            bounded = [conda_name(name) for name in recipe.bounds]
            return any(name in (*of_lead, *bounded) or is_cuda_package(name) for name in failure.names)
        ours = [name for name in (*recipe.pip_names, *limited) if framework_of(name) in (None, lead)]
        return not failure.names.isdisjoint([*of_lead, *ours])

    def _may_avoid(self, failure: Failure, choice: Choice) -> bool:
        """Return whether a stack differs from the one that failed in something that the failure is about."""
        failed, stack = failure.group.stack, choice.stack
        has_other_python = stack.python != failed.python and failures.is_about_python(failure.explanation)
        if needed := releases_needed(failure):
            return has_other_python or any(satisfies(stack.version, each) for each in needed)
        if not self._admits(stack, failure):
            return False
        if has_other_python:
            return True
        return stack.release[:2] != failed.release[:2] and self._is_about_release(failure)

    def _admits(self, stack: Stack, failure: Failure) -> bool:
        """Return whether a stack's own limits leave some version of each package that others depend on."""
        needed = dict(failure.dependencies)
        # uv counts the failed stack's limits among what a package depends on. Only the ranges outside them tell.
        for limit in self._limits_on(needed, failure.group.stack):
            if outside := [each for each in needed[limit.name] if not limit.admits(each)]:
                needed[limit.name] = outside
        return all(any(map(limit.admits, needed[limit.name])) for limit in self._limits_on(needed, stack))

    def _limits_on(self, names: Collection[str], stack: Stack) -> list[Limit]:
        partial, catalog = stack.as_partial(), self._job.catalog
        limits = [*side_limits(partial, catalog), *paired_limits(partial, catalog, names)]
        return [limit for limit in limits if limit.name in names and not limit.is_for_cuda]

    def _chosen_by_uv(self, choices: Sequence[Choice], steering: Steering) -> Choice | None:
        """Let uv choose the release, after the user's packages. It raises if none fits.

        PyPI's plain package stands in for each stack, since it needs the same Python packages.
        """
        job, newest = self._job, self._group(choices[0])
        by_version = {without_variant(choice.stack.version): choice for choice in reversed(choices)}
        request = projects_request(newest, steering, job)
        side_pins = [set(side_limits(choice.stack.as_partial(), job.catalog)) for choice in choices]
        bounds = bounds_of([limit for limit in set.intersection(*side_pins) if limit.is_binding])
        from_conda = {pypi_name(each.name): each.specifier for each in job.spec.conda}
        for name, specifier in (*from_conda.items(), *steering.bounds.items()):
            bounds[name] = both(bounds.get(name), specifier)

        lead = newest.stack.lead
        own_names = TENSORFLOW_NAMES if newest.stack.tensorflow else (lead,)
        releases = both(f">={without_variant(choices[-1].stack.version)}", f"<={without_variant(newest.stack.version)}")
        for _ in choices:
            asked = request._replace(
                requirements=[*request.requirements, lead],
                bounds=bounds | dict.fromkeys(own_names, releases),
                preferred={name: version for name, version in request.preferred.items() if name not in own_names},
                wheels_only={*request.wheels_only, *own_names},
            )
            versions = resolve(asked, job.settings, job.builds).versions()
            version = next(versions[name] for name in reversed(own_names) if name in versions)
            if version in by_version:
                return by_version[version]
            releases = both(releases, f"!={version}")  # it lies between two that the targets can run
        return None
