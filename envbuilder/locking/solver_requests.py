"""What rattler and uv are asked, for one stack and the user's packages beside it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from envbuilder.cuda.packages import is_nvidia_wheel
from envbuilder.frameworks.builds import asked_by_all
from envbuilder.frameworks.names import CONDA_PACKAGES, has_its_version
from envbuilder.frameworks.recipe import Recipe
from envbuilder.frameworks.tensorflow import names
from envbuilder.frameworks.torch.releases import macos_needed_by
from envbuilder.locking.conda_solve import CondaRequest, CondaTarget, python_packages
from envbuilder.locking.job import LockJob
from envbuilder.locking.lockfile import DEFAULT_GLIBC
from envbuilder.locking.packages import LockedPackage, managed_by
from envbuilder.locking.pip_solve import MANYLINUX2014, PipRequest, PipTarget
from envbuilder.model.dates import days_after
from envbuilder.model.specifiers import both, names_prerelease, normalise
from envbuilder.model.versions import Numbers, without_variant
from envbuilder.selection.plans import Group
from envbuilder.selection.recipe import bounds_of, limits_of

# Projects use either name for the one TensorFlow that the stack brings.
TENSORFLOW_NAMES = (names.PACKAGE, names.GPU_PACKAGE)
_TOOLS_FOR_LOCAL_PACKAGES = ("setuptools", "wheel")  # old ones cannot install a project in place


class Steering(NamedTuple):
    """What the search asks of one solve, beyond the stack and the manifest."""

    bounds: Mapping[str, str] = {}  # on pip's packages; one that names no pre-release allows none
    preferred: Mapping[str, str] = {}
    wheels_only: frozenset[str] = frozenset()
    other_releases: Sequence[str] = ()  # of the lead, for which a conda package may ask instead
    conda_bounds: Mapping[str, str] = {}  # on conda's packages, by their names on PyPI
    conda_delay: int = 0  # the days by which conda's packages may be younger than `as_of`


def conda_request(group: Group, recipe: Recipe, steering: Steering, job: LockJob) -> CondaRequest:
    """Return the request for conda's side."""
    of_stack = [pin.spec for pin in recipe.conda]
    bounds = {**recipe.bounds, "python": group.wanted.pythons} if group.wanted.pythons else recipe.bounds
    needs_stand_ins = bool(job.spec.conda) and group.stack.source != "conda"
    return CondaRequest(
        specs=of_stack + [requirement.text for requirement in job.spec.conda],
        bounds={**bounds, **steering.conda_bounds},
        channels=job.channels,
        target=conda_target(group),
        keep=managed_by("conda", job.packages_to_keep(group)),
        as_of=days_after(group.wanted.as_of, steering.conda_delay) if group.wanted.as_of else "",
        undated_specs=of_stack,
        stand_ins=_conda_stand_ins(group, steering) if needs_stand_ins else {},
    )


def _conda_stand_ins(group: Group, steering: Steering) -> dict[str, list[str]]:
    """Return the releases as which conda is to see each framework that comes from PyPI."""
    stand_ins: dict[str, list[str]] = {}
    for framework, version in group.stack.versions.items():
        others = steering.other_releases if framework == group.stack.lead else ()
        releases = list(dict.fromkeys(map(without_variant, (version, *others))))
        stand_ins |= dict.fromkeys(CONDA_PACKAGES[framework], releases)
    return stand_ins


def conda_target(group: Group) -> CondaTarget:
    return CondaTarget(group.platform, _glibc_to_lock_for(group), group.candidate.toolkit.cuda)


def pip_request(group: Group, recipe: Recipe, steering: Steering, job: LockJob) -> PipRequest:
    """Return the request for pip's side, as if conda brought no Python package but its framework."""
    build = group.candidate.build
    bounds = bounds_of(limits_of(group, job.catalog))
    for name, specifier in steering.bounds.items():
        bounds[name] = both(bounds.get(name), specifier)
    other_names = [name for name in TENSORFLOW_NAMES if name != build.package or build.source == "conda"]
    of_stack = [*asked_by_all(group.candidate.builds), *recipe.pip_names, *group.stack.versions]
    chosen_by_catalog = [name for name in of_stack if is_nvidia_wheel(name) or has_its_version(name)]
    request = projects_request(group, steering, job)
    return request._replace(
        requirements=[pin.spec for pin in recipe.pip] + request.requirements,
        bounds=bounds,
        ties=recipe.ties,
        stand_ins=dict.fromkeys(other_names, group.stack.tensorflow) if group.stack.tensorflow else {},
        undated=sorted({*request.undated, *chosen_by_catalog, *(names.CPU_PACKAGES if build.recipe == "cpu" else ())}),
    )


def projects_request(group: Group, steering: Steering, job: LockJob) -> PipRequest:
    """Return the request for the user's pip packages alone, on the group's Python."""
    kept = managed_by("pip", job.packages_to_keep(group))
    versions = {normalise(package.name): package.version for package in kept if not package.is_git}
    has_local_packages = any(requirement.path for requirement in job.spec.pip)
    return PipRequest(
        requirements=job.pip_lines(group),
        target=PipTarget(
            group.platform, group.stack.python, _glibc_to_lock_for(group), macos_needed_by(group.stack.torch)
        ),
        root=job.root,
        bounds=steering.bounds,
        preferred={**versions, **steering.preferred},
        wheels_only=steering.wheels_only,
        finals_only=[name for name, specifier in steering.bounds.items() if not names_prerelease(specifier)],
        as_of=group.wanted.as_of,
        undated=TENSORFLOW_NAMES + (_TOOLS_FOR_LOCAL_PACKAGES if has_local_packages else ()),
    )


def beside_conda(request: PipRequest, conda: Sequence[LockedPackage]) -> PipRequest:
    """Tell pip's side which Python packages conda installs."""
    provided = {name: version for name, version in python_packages(conda).items() if not names.is_tensorflow(name)}
    return request._replace(provided=provided, undated=[*request.undated, *provided])


def _glibc_to_lock_for(group: Group) -> Numbers:
    """Return the default C library, or an old one if any target's is older; but never less than the stack needs."""
    target_glibcs = [machine.glibc for machine in group.targets.values() if machine.glibc]
    oldest = min(target_glibcs, default=DEFAULT_GLIBC)
    wanted = DEFAULT_GLIBC if oldest >= DEFAULT_GLIBC else min(oldest, MANYLINUX2014)
    candidate = group.candidate
    return max(wanted, candidate.toolkit.glibc, candidate.cudnn.glibc, *(build.glibc for build in candidate.builds))
