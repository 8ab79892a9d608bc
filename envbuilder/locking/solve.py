"""Find the exact packages for one group of a plan: its stack, and the user's packages beside it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envbuilder.catalog.model import Catalog
from envbuilder.frameworks.tensorflow.names import TITLE, is_tensorflow
from envbuilder.frameworks.tensorflow.recipes import Recipe, is_foreign_part, recipe_for
from envbuilder.locking.conda_solve import CondaRequest, CondaTarget, python_packages, solve_conda
from envbuilder.locking.environment_file import render_environment_file
from envbuilder.locking.lockfile import DEFAULT_GLIBC, Lock
from envbuilder.locking.packages import LockedPackage, managed_by
from envbuilder.locking.pip_solve import MANYLINUX2014, PipRequest, PipSolution, PipTarget, required_by, solve_pip
from envbuilder.locking.stock import solve_with_conda_lock
from envbuilder.model.errors import (
    LoginRefusedError,
    NetworkError,
    NotCachedError,
    PackageError,
    UnresolvableError,
    UnsupportedError,
)
from envbuilder.model.kinds import Solver
from envbuilder.model.specifiers import normalise
from envbuilder.model.versions import Numbers
from envbuilder.project.manifest import EnvironmentSpec
from envbuilder.registry.settings import Settings
from envbuilder.selection.planner import Group
from envbuilder.system.processes import Background

# What follows a git repository's address in a requirement: perhaps @REVISION, then a fragment, a marker or the end.
_REVISION = r"(@[^#;\s]+)?(?=[#;\s]|$)"


class LockJob(NamedTuple):
    """What all the groups of one environment share."""

    spec: EnvironmentSpec
    root: Path
    catalog: Catalog
    settings: Settings
    earlier: Sequence[Lock] = ()  # whose pins are kept
    upgrade: Sequence[str] = ()  # but for these
    solver: Solver = "rattler"

    @property
    def channels(self) -> tuple[str, ...]:
        return self.spec.channels or self.settings.default_channels


class Solution(NamedTuple):
    """The packages of one group, at the addresses that the solvers gave."""

    conda: list[LockedPackage]
    pip: PipSolution


def solve_group(group: Group, job: LockJob) -> Solution:
    """Return the group's packages, or raise if the user's cannot be had together with its stack."""
    recipe = recipe_for(group.candidate, job.catalog)
    if job.solver == "conda-lock":
        return _solve_with_stock_tool(group, recipe, job)
    return _solve_with_rattler_and_uv(group, recipe, job)


def _solve_with_stock_tool(group: Group, recipe: Recipe, job: LockJob) -> Solution:
    if any(not requirement.name for requirement in job.spec.pip):
        raise UnsupportedError("conda-lock cannot lock local paths or bare addresses", hint="use the default solver")
    environment = render_environment_file(group, job.spec, job.channels, job.catalog, to_root="")
    packages = solve_with_conda_lock(environment, job.channels, _conda_target(group), job.settings)
    _refuse_intruder_among(packages, group, recipe)
    pip = managed_by("pip", packages)
    direct = [package.name for package in pip if package.is_git]
    return Solution(managed_by("conda", packages), PipSolution(pip, local=[], direct=direct))


def _solve_with_rattler_and_uv(group: Group, recipe: Recipe, job: LockJob) -> Solution:
    """Solve both sides at once, unless pip's has to know what conda's brings."""
    pip_request = _pip_request(group, recipe, job)
    may_conda_bring_python_packages = bool(job.spec.conda) or group.candidate.build.source == "conda"
    try:
        solving_conda = Background(solve_conda, _conda_request(group, recipe, job), job.settings)
        if may_conda_bring_python_packages:
            _refuse_intruder_among(solving_conda.result(), group, recipe)
            pip_request = _beside_conda(pip_request, solving_conda.result())
        try:
            pip = solve_pip(pip_request, job.settings)
        finally:
            conda = solving_conda.result()  # if both fail, conda's error is the one raised
    except PackageError as error:
        raise _explained(error, group, job) from None

    if intruder := _first_intruder(pip.packages, group, recipe):
        raise _intrusion(intruder, required_by(normalise(intruder.name), pip_request, job.settings), group)
    return Solution(conda, pip)


# What the solvers are asked


def _conda_request(group: Group, recipe: Recipe, job: LockJob) -> CondaRequest:
    specs = [pin.spec for pin in recipe.conda] + [requirement.text for requirement in job.spec.conda]
    keep = managed_by("conda", _packages_to_keep(group, job))
    return CondaRequest(specs, recipe.bounds, job.channels, _conda_target(group), keep)


def _conda_target(group: Group) -> CondaTarget:
    return CondaTarget(group.candidate.build.platform, _glibc_to_lock_for(group), group.candidate.toolkit.cuda)


def _pip_request(group: Group, recipe: Recipe, job: LockJob) -> PipRequest:
    keep = managed_by("pip", _packages_to_keep(group, job))
    requirements = [pin.spec for pin in recipe.pip]
    requirements += [_at_locked_commit(requirement.text, keep, job) for requirement in job.spec.pip]
    target = PipTarget(group.candidate.build.platform, group.stack.python, _glibc_to_lock_for(group))
    return PipRequest(requirements, target, job.root, keep)


def _glibc_to_lock_for(group: Group) -> Numbers:
    """Return the default C library, or an old one if any target's is older; but never less than the stack needs."""
    target_glibcs = [machine.glibc for machine in group.targets.values() if machine.glibc]
    oldest = min(target_glibcs, default=DEFAULT_GLIBC)
    wanted = DEFAULT_GLIBC if oldest >= DEFAULT_GLIBC else min(oldest, MANYLINUX2014)
    candidate = group.candidate
    return max(wanted, candidate.build.glibc, candidate.toolkit.glibc, candidate.cudnn.glibc)


def _packages_to_keep(group: Group, job: LockJob) -> list[LockedPackage]:
    """Return the pins of an earlier lock for this platform, by preference one of the same release."""
    same_platform = [lock for lock in job.earlier if lock.platform == group.candidate.build.platform]
    if not same_platform:
        return []
    same_release = (lock for lock in same_platform if lock.stack.tensorflow == group.stack.tensorflow)
    earlier = next(same_release, same_platform[0])
    upgraded = {normalise(name) for name in job.upgrade}
    return [package for package in earlier.packages if normalise(package.name) not in upgraded]


def _at_locked_commit(requirement: str, kept: Sequence[LockedPackage], job: LockJob) -> str:
    """Return an unchanged git requirement at its locked commit, though its branch moves on; any other as it is."""
    if not any(requirement in lock.facts.git_requirements for lock in job.earlier):
        return requirement
    for package in kept:
        if package.is_git:
            repository, _, _ = package.url.rpartition("@")
            replacement = f"{repository}@{package.sha256}".replace("\\", r"\\")  # re.sub reads escapes in it
            requirement = re.sub(re.escape(repository) + _REVISION, replacement, requirement)
    return requirement


def _beside_conda(request: PipRequest, conda: Sequence[LockedPackage]) -> PipRequest:
    """Tell pip's side which Python packages conda installs.

    The framework is left out of the solve altogether, or its wheel's requirements would be added to conda's.
    """
    versions = python_packages(conda)
    provided = tuple((name, version) for name, version in sorted(versions.items()) if not is_tensorflow(name))
    return request._replace(provided=provided, excluded=tuple(filter(is_tensorflow, versions)))


# What can go wrong


def _explained(error: PackageError, group: Group, job: LockJob) -> PackageError:
    """Return a solver's error with what it means for this lock, and what to try."""
    if job.settings.offline:
        return NotCachedError(f"cannot lock from the cache alone:\n{error}", hint="run it once without --offline")
    if isinstance(error, LoginRefusedError):
        return error
    if not isinstance(error, UnresolvableError):
        return NetworkError(str(error), hint="check the network, and the mirrors in .condarc, pip.conf and uv.toml")
    if job.spec.pip or job.spec.conda:
        hint = f"loosen or drop the package named above, or choose another {TITLE} with --tf"
    else:
        hint = "your registry may lack these builds; `envbuilder catalog list` shows other releases for --tf"
    return UnresolvableError(f"the packages cannot be locked together with {group.stack}:\n{error}", hint=hint)


def _first_intruder(packages: Sequence[LockedPackage], group: Group, recipe: Recipe) -> LockedPackage | None:
    """Return a package that would write over the stack: a second framework, or a second set of CUDA libraries."""
    for package in packages:
        if is_foreign_part(group.candidate, recipe, package.manager, normalise(package.name)):
            return package
    return None


def _refuse_intruder_among(packages: Sequence[LockedPackage], group: Group, recipe: Recipe) -> None:
    """Raise if there is an intruder among packages that list their own dependencies, which uv's do not."""
    if intruder := _first_intruder(packages, group, recipe):
        parents = [package.name for package in packages if intruder.name in package.dependency_names]
        raise _intrusion(intruder, parents, group)


def _intrusion(intruder: LockedPackage, parents: list[str], group: Group) -> UnresolvableError:
    culprits = " and ".join(parents) or "an extra package"
    part = TITLE if is_tensorflow(normalise(intruder.name)) else "CUDA libraries"
    return UnresolvableError(
        f"{culprits} would bring in {intruder.name} {intruder.version}, "
        f"which conflicts with the {part} of {group.stack}",
        hint="use a version of that package that does not need it, or give it an environment of its own",
    )
