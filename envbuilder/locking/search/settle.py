"""Turn a plan into the stacks and packages that are locked."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from envbuilder.locking.job import LockJob
from envbuilder.locking.pylock import PipSolution
from envbuilder.locking.search.cpu_targets import cuda_brought_in, differences_from, solve_like
from envbuilder.locking.search.findings import findings_about, to_be_compiled
from envbuilder.locking.search.loop import Search, Solved, Unsolved, first_steering
from envbuilder.locking.search.named import NamedPackages
from envbuilder.locking.solve import Failure, Solution, StackSolver, solve_with_stock_tool
from envbuilder.model.errors import PackageError
from envbuilder.model.findings import Finding, warnings_in, worst_first
from envbuilder.model.specifiers import pinned_version
from envbuilder.project.lock_paths import ENVIRONMENT_NAME
from envbuilder.registry import failures
from envbuilder.registry.uv import local_extras_may_have, without_local_extras
from envbuilder.selection.cpu_plans import crashes_in, leader_of, model_for
from envbuilder.selection.planner import findings_after_moves
from envbuilder.selection.plans import Group, Plan
from envbuilder.system.processes import Background, gather
from envbuilder.system.templates import load_template

_SAID_AGAIN_OF_CPU_GROUPS = ("cpu-target-differs", "frameworks-conflict")


class Settled(NamedTuple):
    """Solved groups, with all that is to be said of their stacks and their packages."""

    groups: Sequence[Solved]
    findings: list[Finding]
    locked: Sequence[Solved] = ()  # those that become locks: the CPU targets' too, and not one that was only a model


def settle(plan: Plan, job: LockJob) -> Settled | Unsolved:
    """Solve every group of a plan, each with the stack that its packages choose."""
    # The solvers are other processes, so they run side by side.
    groups: list[Solved] = []
    of_packages: list[Finding] = []
    unsolved_model = None
    for result in gather([Background(_settle_group, group, job) for group in plan.groups]):
        if isinstance(result, Settled):
            groups += result.groups
            of_packages += result.findings
        elif plan.is_model_only:  # what fails for Linux with a GPU may still do for the real targets
            unsolved_model = result
            groups.append(Solved(plan.groups[0], Solution([], PipSolution([], [], []))))
        else:
            return result
    of_stacks = findings_after_moves(plan, [each.group for each in groups], job.spec.targets, job.catalog)
    findings = [item for item in (*of_packages, *of_stacks) if item.code not in _SAID_AGAIN_OF_CPU_GROUPS]
    settled = _with_cpu_targets(Settled(groups, findings), plan, job)
    # What fails everywhere is no fault of a platform, and the model's search tells it better.
    return unsolved_model if unsolved_model and isinstance(settled, Unsolved) else settled


def _with_cpu_targets(for_gpus: Settled, plan: Plan, job: LockJob) -> Settled | Unsolved:
    """Solve each CPU group after the GPU group that it follows, and name what it cannot share with that."""
    solved_groups = [each.group for each in for_gpus.groups]
    models = [for_gpus.groups[solved_groups.index(model_for(each.platform, solved_groups))] for each in plan.cpu_groups]
    remote = job._replace(settings=without_local_extras(job.settings))
    solving = [Background(_solve_cpu_group, *pair, remote, job) for pair in zip(plan.cpu_groups, models, strict=True)]
    for_cpus = []
    for result in gather(solving):
        if isinstance(result, Unsolved):
            return result
        for_cpus.append(result)

    locked = for_cpus if plan.is_model_only else [*for_gpus.groups, *for_cpus]
    findings = list(for_gpus.findings)
    cpu_groups = [each.group for each in for_cpus]
    for model, solved in zip(models, for_cpus, strict=True):
        other = for_cpus[cpu_groups.index(leader_of(cpu_groups, model.group))] if plan.is_model_only else model
        findings += [*differences_from(other, solved, job), *cuda_brought_in(solved)]
        findings += crashes_in(solved.group, job.catalog)
    return Settled(for_gpus.groups, worst_first(findings), locked)


def _solve_cpu_group(planned: Group, model: Solved, remote: LockJob, job: LockJob) -> Solved | Unsolved:
    result = solve_like(planned, model, remote)
    has_local_wheels = remote.settings != job.settings
    return solve_like(planned, model, job) if isinstance(result, Unsolved) and has_local_wheels else result


def _settle_group(planned: Group, job: LockJob) -> Settled | Unsolved:
    if job.solver == "rattler":
        return _search(planned, job)
    # conda-lock cannot search, so it is given the stack that the default solvers find.
    found = _search(planned, job) if job.spec.pip or job.spec.conda else Settled([], [])
    if isinstance(found, Unsolved):
        return found
    group = found.groups[0].group if found.groups else planned
    solution = solve_with_stock_tool(group, job)
    if isinstance(solution, Failure):
        return Unsolved([solution])
    return Settled([Solved(group, solution)], [item for item in found.findings if item.code == "package-holds-back"])


def _search(planned: Group, job: LockJob) -> Settled | Unsolved:
    """Search the registries. A folder of wheels on this machine is the last resort: colleagues cannot use it."""
    remote = job._replace(settings=without_local_extras(job.settings))
    if planned.wanted.as_of or remote.settings == job.settings:  # a folder's files have no dates
        return _search_sparing_compilers(planned, remote)
    with contextlib.suppress(PackageError):
        found = _search_sparing_compilers(planned, remote)
        if isinstance(found, Settled):
            return found
        lacking = {name for failure in found.failures for name in failures.unavailable_in(failure.explanation)}
        if not local_extras_may_have(lacking, job.settings):
            return found
    return _search_sparing_compilers(planned, job)


def _search_sparing_compilers(planned: Group, job: LockJob) -> Settled | Unsolved:
    """Search once, and a second time if that spares the user a compiler at no other cost."""
    solver = StackSolver(job)
    solver.begin(planned, first_steering(planned, job))  # while the named packages are listed
    named = NamedPackages(planned, job)
    search = Search(planned, job, named, solver, wheels_only=frozenset())
    Background(_load_writers)  # from here on this process mostly waits
    solved = search.run()
    if isinstance(solved, Unsolved):
        solver.require_channels()
        return solved
    findings = findings_about(planned, solved, named, job)

    if avoidable := _avoidable_compiling(solved, named, job):
        with_wheels = Search(planned, job._replace(allows_ancient=False), named, solver, wheels_only=avoidable).run()
        if isinstance(with_wheels, Solved):
            its_findings = findings_about(planned, with_wheels, named, job)
            if len(warnings_in(its_findings)) < len(warnings_in(findings)):
                return Settled([with_wheels], its_findings)
    return Settled([solved], findings)


def _load_writers() -> None:
    """Load the libraries that write the lock's files, which takes a tenth of a second."""
    import yaml  # noqa: F401

    load_template(ENVIRONMENT_NAME)


def _avoidable_compiling(solved: Solved, named: NamedPackages, job: LockJob) -> frozenset[str]:
    """Return the packages that need a compiler, but for those whose version the user or an earlier lock has fixed."""
    kept = job.packages_to_keep(solved.group)
    fixed = {each.name for each in named.on(solved.group.stack.python) if pinned_version(each.specifier)}
    fixed |= {package.name for package in kept if not package.is_wheel}
    return frozenset(package.name for package in to_be_compiled(solved, named)) - fixed
