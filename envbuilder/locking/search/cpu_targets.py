"""Solve a CPU target with the versions that a GPU target was given, wherever its platform has them."""

from collections.abc import Iterator

from envbuilder.cuda.packages import is_cuda_package
from envbuilder.frameworks.names import framework_of, has_its_version
from envbuilder.locking.conda_solve import python_packages
from envbuilder.locking.job import LockJob
from envbuilder.locking.packages import LockedPackage
from envbuilder.locking.search.loop import Solved, Unsolved
from envbuilder.locking.solve import Failure, Solution, StackSolver
from envbuilder.locking.solver_requests import Steering
from envbuilder.model.findings import Finding, finding
from envbuilder.model.specifiers import normalise
from envbuilder.model.versions import without_variant
from envbuilder.selection.choose import Choice
from envbuilder.selection.cpu_targets import cpu_candidates, differences_finding, stack_differences
from envbuilder.selection.plans import Group, group_of

_MOST_STACKS_TRIED = 3


def solve_like(planned: Group, model: Solved, job: LockJob) -> Solved | Unsolved:
    """Solve a CPU group with the stack that is nearest to the model's, or with one of the next."""
    solver, failures = StackSolver(job), []
    candidates = cpu_candidates(planned.platform, model.group.stack, planned.wanted, job.catalog)
    for candidate in candidates[:_MOST_STACKS_TRIED]:
        group = group_of(planned.targets, Choice(candidate, []), planned.wanted, job.catalog)
        waived = dict.fromkeys([*group.waived, *model.group.waived])
        group = group._replace(waived=list(waived), brought=model.group.brought)
        result = _solve(group, model, solver, job)
        if isinstance(result, Solution):
            return Solved(group, result, conda_delay=model.conda_delay)
        failures.append(result)
    solver.require_channels()
    return Unsolved(failures)


def _solve(group: Group, model: Solved, solver: StackSolver, job: LockJob) -> Solution | Failure:
    """Ask for the model's versions, and give way where they do not exist or would have to be compiled."""
    of_pip = model.solution.pip.packages
    preferred = {normalise(each.name): without_variant(each.version) for each in of_pip if not each.is_git}
    steering = Steering(
        preferred=preferred, conda_bounds=_conda_versions(group, model, job), conda_delay=model.conda_delay
    )
    result = solver.solve(group, steering)
    if isinstance(result, Failure):
        steering = steering._replace(conda_bounds={})
        result = solver.solve(group, steering)
    if isinstance(result, Failure):
        return result

    had_wheels = {each.name for each in of_pip if each.is_wheel}
    sources = frozenset(each.name for each in result.pip.packages if not each.is_wheel and each.name in had_wheels)
    with_wheels = solver.solve(group, steering._replace(wheels_only=sources)) if sources else result
    return with_wheels if isinstance(with_wheels, Solution) else result


def _conda_versions(group: Group, model: Solved, job: LockJob) -> dict[str, str]:
    """Return exact bounds for the model's conda packages that a project's code can tell apart."""
    versions = _comparable_versions(model.solution.conda, job)
    if group.stack.python != model.group.stack.python:
        versions.pop("python", None)
    return {name: f"=={version}" for name, version in versions.items()}


def _comparable_versions(conda: list[LockedPackage], job: LockJob) -> dict[str, str]:
    """Return the versions of Python, its packages and what the user named. System libraries differ anyway."""
    named = {"python", *(each.name for each in job.spec.conda)}
    return {each.name: each.version for each in conda if each.name in named} | python_packages(conda)


def differences_from(model: Solved, solved: Solved, job: LockJob) -> list[Finding]:
    """Return the finding that names each version in which a CPU group differs from its model."""
    own, theirs = solved.group.stack, model.group.stack
    differences = [*stack_differences(own, theirs, solved.group.wanted), *_package_differences(model, solved, job)]
    return differences_finding(list(solved.group.targets), own, theirs, differences)


def cuda_brought_in(solved: Solved) -> list[Finding]:
    """Return a warning if the project's packages bring CUDA's libraries into a CPU target's lock."""
    packages = [*solved.solution.conda, *solved.solution.pip.packages]
    libraries = {each.name for each in packages if is_cuda_package(each.name)}
    if not libraries:
        return []
    needers = sorted(
        each.name
        for each in packages
        if not is_cuda_package(each.name) and any(is_cuda_package(need.split()[0]) for need in each.depends)
    )
    megabytes = sum(each.size for each in packages if each.name in libraries) / 1e6
    targets, reason = ", ".join(solved.group.targets), ", ".join(needers) or "the manifest"
    message = f"{targets} gets {megabytes:.0f} MB of CUDA libraries, for {reason}"
    fix = "take that package's build for the CPU, such as xgboost-cpu, or put it in a dependency group to leave out"
    if solved.group.stack.torch:
        fix = (
            "name a variant, as in --torch 2.10+cu128, and CPU targets get the build for CPUs from PyTorch's own index"
        )
    return [finding("cpu-target-has-cuda", "warning", message, fix, *sorted(libraries))]


def _package_differences(model: Solved, solved: Solved, job: LockJob) -> Iterator[str]:
    own, theirs = _versions_in(solved.solution, job), _versions_in(model.solution, job)
    is_same_python = solved.group.stack.python == model.group.stack.python
    for name in sorted(own.keys() & theirs.keys()):
        is_framework = has_its_version(name) and framework_of(name) in solved.group.stack.versions
        is_named_with_stack = is_framework or (name == "python" and not is_same_python)
        if without_variant(own[name]) != without_variant(theirs[name]) and not is_named_with_stack:
            yield f"{name} {own[name]} in place of {theirs[name]}"
    named = {each.name for each in (*job.spec.pip, *job.spec.conda)}
    yield from (f"no {name}" for name in sorted(named & theirs.keys() - own.keys()))
    yield from (f"{name} {own[name]} besides" for name in sorted(named & own.keys() - theirs.keys()))


def _versions_in(solution: Solution, job: LockJob) -> dict[str, str]:
    of_pip = {normalise(each.name): each.version for each in solution.pip.packages}
    return _comparable_versions(solution.conda, job) | of_pip
