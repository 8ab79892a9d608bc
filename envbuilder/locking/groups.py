"""From solved groups to the texts of their conda-lock.yml and environment.yml files."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from envbuilder.catalog.model import Build
from envbuilder.locking import addresses, content, tied
from envbuilder.locking.categories import sort_into_dependency_groups
from envbuilder.locking.environment_file import render_environment_file
from envbuilder.locking.facts import ONLY_GROUP, LockFacts
from envbuilder.locking.folder import Texts
from envbuilder.locking.inputs import inputs_hash
from envbuilder.locking.job import LockJob
from envbuilder.locking.lockfile import render_lock
from envbuilder.locking.packages import LockedPackage
from envbuilder.locking.search.loop import Solved
from envbuilder.locking.solve import Solution
from envbuilder.machine import described
from envbuilder.model.kinds import FLAGS
from envbuilder.model.versions import Numbers, glibc_floor, numbers, show
from envbuilder.project.lock_paths import ENVIRONMENT_NAME, LOCK_NAME
from envbuilder.selection.choose import PIN_OVERRIDDEN
from envbuilder.selection.plans import Group
from envbuilder.selection.recipe import recipe_of


def texts_of(solved: Sequence[Solved], job: LockJob) -> Texts:
    """Return the files of the whole set."""
    names = group_names([each.group for each in solved])
    inputs = inputs_hash(job.spec, job.root)
    texts = {}
    for name, (group, solution, *_) in zip(names, solved, strict=True):
        to_root = "../../" if name == ONLY_GROUP else "../../../"  # from locks/NAME/ or locks/NAME/GROUP/
        texts[str(PurePosixPath(name, LOCK_NAME))], tied_lines = _lock_text(group, solution, job, inputs, names)
        environment = render_environment_file(group, job.spec, job.channels, job.catalog, to_root, tied_lines)
        texts[str(PurePosixPath(name, ENVIRONMENT_NAME))] = content.stamp(environment)
    return texts


def group_names(groups: Sequence[Group]) -> list[str]:
    """Return each group's folder name, such as linux-tf2.11. Where two would share one, each adds a target's name.

    A lone GPU group needs none, and stays where it is when CPU targets join it.
    """
    gpu_names = iter(_names_of_gpu_groups([group for group in groups if not group.stack.is_cpu_only]))
    return [f"cpu-{group.platform}" if group.stack.is_cpu_only else next(gpu_names) for group in groups]


def _names_of_gpu_groups(groups: Sequence[Group]) -> list[str]:
    if len(groups) == 1:
        return [ONLY_GROUP]
    builds = [group.candidate.build for group in groups]
    plain_names = [f"{build.platform.removesuffix('-64')}-{_short_name(build)}" for build in builds]
    names = []
    for name, group in zip(plain_names, groups, strict=True):
        is_shared = plain_names.count(name) > 1
        names.append(f"{name}-{min(group.targets)}" if is_shared else name)
    return names


def _short_name(build: Build) -> str:
    """Return a name such as tf2.11 or torch2.7."""
    return FLAGS[build.framework].removeprefix("--") + show(build.minor)


def _lock_text(
    group: Group, solution: Solution, job: LockJob, inputs: str, all_groups: list[str]
) -> tuple[str, list[str]]:
    """Return a group's lock, and the lines by which its environment.yml finds the tied packages."""
    spec = job.spec
    named = spec.indexes.with_ties(recipe_of(group, job.catalog).ties)
    indexes = tied.indexes_used(named, solution.packages, solution.pip.direct)
    job = job._replace(settings=tied.with_indexes(job.settings, indexes))
    sorted_out = sort_into_dependency_groups(group, solution, job)
    packages = _as_stored(sorted_out.packages, solution, job)
    channel_names = {addresses.stored_channel(name, job.settings, spec.portable): name for name in job.channels}
    facts = LockFacts(
        inputs=inputs,
        stack=group.stack.as_partial(),
        target_tables={name: described.to_table(machine) for name, machine in group.targets.items()},
        groups=all_groups,
        glibc=_glibc_needed(packages),
        channel_names=channel_names,
        variables=spec.variables,
        local=sorted(solution.pip.local),
        direct=sorted(solution.pip.direct),
        git_requirements=sorted(requirement.text for requirement in spec.pip if requirement.url.startswith("git+")),
        as_of=group.wanted.as_of,
        overrides=[". ".join([item.message, *item.evidence]) for item in group.findings if item.code == PIN_OVERRIDDEN],
        indexes=indexes,
    )
    # conda-lock fills a variable into the packages' addresses only if a channel names it.
    channels = [address if address.startswith("$") else name for address, name in channel_names.items()]
    text = render_lock(packages, group.candidate.build.platform, channels, sorted_out.recorded_in(facts))
    return text, tied.pip_lines(packages, indexes)


def _as_stored(solved: Sequence[LockedPackage], solution: Solution, job: LockJob) -> list[LockedPackage]:
    """Return the packages with the addresses that a lock may hold. One that the user gave stays as it is."""
    packages = []
    for package in solved:
        if package.manager == "pip" and package.name in solution.pip.direct:
            packages.append(package)
        else:
            packages.append(addresses.as_stored(package, job.channels, job.settings, job.spec.portable))
    return packages


def _glibc_needed(packages: list[LockedPackage]) -> Numbers:
    """Return the oldest glibc that every package accepts; empty if none says."""
    needed: Numbers = ()
    for package in packages:
        if floor := glibc_floor(" ".join([package.filename, *package.depends])):
            needed = max(needed, numbers(floor))
    return needed
