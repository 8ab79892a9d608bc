"""From a plan to the texts of its environment.yml and conda-lock.yml files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from envbuilder.catalog.model import Catalog
from envbuilder.frameworks.tensorflow.names import TITLE, is_tensorflow
from envbuilder.frameworks.tensorflow.recipes import DEFAULT_VARIABLES, Recipe, is_foreign_part, recipe_for
from envbuilder.locking import addresses, conda_solve, content, lockset, pip_solve
from envbuilder.locking.lockfile import DEFAULT_GLIBC, Lock, LockedPackage, write_lock
from envbuilder.locking.pip_solve import PipRequest, PipSolution, PipTarget
from envbuilder.locking.stock import solve_with_conda_lock
from envbuilder.machine import described
from envbuilder.model.errors import (
    InputError,
    LoginRefusedError,
    NetworkError,
    NotCachedError,
    PackageError,
    UnresolvableError,
    UnsupportedError,
)
from envbuilder.model.kinds import Manager
from envbuilder.model.specifiers import normalise
from envbuilder.model.versions import glibc_floor, numbers, show
from envbuilder.project.lock_paths import ENVIRONMENT_NAME, LOCK_NAME
from envbuilder.project.manifest import EnvironmentSpec
from envbuilder.registry.settings import Settings
from envbuilder.selection.planner import Group
from envbuilder.system.processes import Background, gather
from envbuilder.system.templates import render

Solver = Literal["rattler", "conda-lock"]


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


def group_names(groups: Sequence[Group]) -> list[str]:
    if len(groups) == 1:
        return [""]
    names = [f"{g.candidate.build.platform.removesuffix('-64')}-tf{show(g.candidate.build.minor)}" for g in groups]
    return [
        name if names.count(name) == 1 else f"{name}-{min(g.targets)}" for name, g in zip(names, groups, strict=True)
    ]


def lock_groups(groups: Sequence[Group], job: LockJob) -> lockset.Texts:
    """The solvers are other processes, so they run side by side."""
    for extra in job.spec.pip:
        if extra.path and not (job.root / extra.path).exists():
            raise InputError(f"the local package {extra.path!r} does not exist in {job.root}")
    solving = [Background(_solve, group, job) for group in groups]
    names, inputs, texts = group_names(groups), lockset.inputs_hash(job.spec, job.root), {}
    for name, group, (conda, pip) in zip(names, groups, gather(solving), strict=True):
        spec, settings = job.spec, job.settings
        packages = [
            package if package.name in pip.direct and package.manager == "pip"
            else addresses.stored(package, job.channels, settings, spec.portable)
            for package in (*conda, *pip.packages)
        ]  # fmt: skip
        floors = [glibc_floor(" ".join([p.filename, *p.depends])) for p in packages]
        bases = {addresses.stored_channel(channel, settings, spec.portable): channel for channel in job.channels}
        facts = {
            "stack": {**group.stack.pins(), "source": group.stack.source},
            "targets": {key: described.to_table(machine) for key, machine in group.targets.items()},
            "groups": names if name else None,
            "glibc": max(filter(None, floors), key=numbers, default=None),
            "channels": bases,
            "variables": spec.variables,
            "local": sorted(pip.local),
            "direct": sorted(pip.direct),
            "git": sorted(extra.text for extra in spec.pip if extra.url.startswith("git+")),
        }
        channels = [base if base.startswith("$") else channel for base, channel in bases.items()]
        platform, within = group.candidate.build.platform, PurePosixPath(name)
        texts[str(within / LOCK_NAME)] = write_lock(packages, platform, channels, inputs, facts)
        texts[str(within / ENVIRONMENT_NAME)] = content.stamp(_environment_yml(group, job, "../" * (3 if name else 2)))
    return texts


def _environment_yml(group: Group, job: LockJob, to_root: str) -> str:
    extras = [
        "-e " * extra.editable + to_root + extra.text.removeprefix("-e ") if extra.path else extra.text
        for extra in job.spec.pip
    ]
    return render(
        ENVIRONMENT_NAME,
        spec=job.spec,
        group=group,
        channels=job.channels,
        recipe=recipe_for(group.candidate, job.catalog),
        pip_extras=extras,
        defaults={name: default for name, default in DEFAULT_VARIABLES.items() if name not in job.spec.variables},
    )


def _kept(job: LockJob, group: Group, manager: Manager) -> list[LockedPackage]:
    here = [lock for lock in job.earlier if lock.platform == group.candidate.build.platform]
    lock = max(here, key=lambda lock: lock.stack.tensorflow == group.stack.tensorflow, default=None)
    free = set(map(normalise, job.upgrade))
    return [p for p in lock.packages if p.manager == manager and normalise(p.name) not in free] if lock else []


def _solve(group: Group, job: LockJob) -> tuple[list[LockedPackage], PipSolution]:
    stack, build, toolkit, cudnn = group.candidate
    spec, settings, recipe = job.spec, job.settings, recipe_for(group.candidate, job.catalog)
    oldest = min([DEFAULT_GLIBC, *(machine.glibc for machine in group.targets.values() if machine.glibc)])
    glibc = max(
        build.glibc, toolkit.glibc, cudnn.glibc, DEFAULT_GLIBC if oldest == DEFAULT_GLIBC else min(oldest, (2, 17))
    )
    target = PipTarget(build.platform, stack.python, glibc)
    if job.solver == "conda-lock":
        if any(not extra.name for extra in spec.pip):
            raise UnsupportedError(
                "conda-lock cannot lock local paths or bare addresses", hint="use the default solver"
            )
        found = solve_with_conda_lock(_environment_yml(group, job, ""), job.channels, target, toolkit.cuda, settings)
        conda, pip = ([p for p in found if p.manager == manager] for manager in ("conda", "pip"))
        _refuse_intruders(group, recipe, found, None, settings)
        return conda, PipSolution(pip, [], [package.name for package in pip if package.is_git])
    specs = [pin.spec for pin in recipe.conda] + [extra.text for extra in spec.conda]
    kept = _kept(job, group, "pip")
    requirements = [pin.spec for pin in recipe.pip] + [_at_commit(extra.text, kept, job) for extra in spec.pip]
    request = PipRequest(requirements, target, job.root, kept)
    try:
        arguments = (specs, recipe.bounds, job.channels, target, toolkit.cuda, _kept(job, group, "conda"), settings)
        solving = Background(conda_solve.solve_conda, *arguments)
        if spec.conda or build.source == "conda":  # only then can conda bring packages that pip would too
            provided = conda_solve.python_packages(solving.result())
            _refuse_intruders(group, recipe, solving.result(), None, settings)
            own = tuple(name for name in provided if is_tensorflow(name))
            others = tuple(item for item in sorted(provided.items()) if item[0] not in own)
            request = request._replace(provided=others, excluded=own)
        try:
            pip_part = pip_solve.solve_pip(request, settings)
        finally:
            conda = solving.result()
    except PackageError as error:
        raise _explained(error, group, job) from None
    _refuse_intruders(group, recipe, pip_part.packages, request, settings)
    return conda, pip_part


def _at_commit(requirement: str, kept: Sequence[LockedPackage], job: LockJob) -> str:
    """A git requirement that has not changed stays at its locked commit, though its branch moves on."""
    unchanged = any(requirement in lock.git_requirements for lock in job.earlier)
    for package in (package for package in kept if package.is_git and unchanged):
        repository = package.url.rpartition("@")[0]
        pattern = re.escape(repository) + r"(@[^#;\s]+)?(?=[#;\s]|$)"
        requirement = re.sub(pattern, f"{repository}@{package.sha256}".replace("\\", r"\\"), requirement)
    return requirement


def _explained(error: PackageError, group: Group, job: LockJob) -> PackageError:
    """A solver's error, with what it means for this lock and what to try."""
    if job.settings.offline:
        return NotCachedError(f"cannot lock from the cache alone:\n{error}", hint="run it once without --offline")
    if isinstance(error, LoginRefusedError):
        return error
    if not isinstance(error, UnresolvableError):
        return NetworkError(str(error), hint="check the network, and the mirrors in .condarc, pip.conf and uv.toml")
    hint = "your registry may lack these builds; `envbuilder catalog list` shows other releases for --tf"
    if job.spec.pip or job.spec.conda:
        hint = "loosen or drop the package named above, or choose another TensorFlow with --tf"
    return UnresolvableError(f"the packages cannot be locked together with {group.stack}:\n{error}", hint=hint)


def _refuse_intruders(
    group: Group, recipe: Recipe, packages: Sequence[LockedPackage], request: PipRequest | None, settings: Settings
) -> None:
    """A second TensorFlow or a second set of CUDA libraries writes over the first, and no solver objects."""
    for package in packages:
        name = normalise(package.name)
        if is_foreign_part(group.candidate, recipe, package.manager, name):
            parents = [p.name for p in packages if any(spec.split()[0] == package.name for spec in p.depends)]
            parents = pip_solve.required_by(name, request, settings) if request else parents
            part = TITLE if is_tensorflow(name) else "CUDA libraries"
            raise UnresolvableError(
                f"{' and '.join(parents) or 'an extra package'} would bring in {package.name} {package.version}, "
                f"which conflicts with the {part} of {group.stack}",
                hint="use a version of that package that does not need it, or give it an environment of its own",
            )


def describe_changes(before: Lock | None, after: Lock) -> list[str]:
    old = {(p.name, p.manager): p for p in before.packages} if before else {}
    new = {(p.name, p.manager): p for p in after.packages}
    lines = []
    for key in sorted(old.keys() | new.keys()) if before else ():
        if key not in old or key not in new:
            lines.append(f"{'+' if key in new else '-'} {key[0]} {(new.get(key) or old[key]).version}")
        elif old[key].sha256 != new[key].sha256:
            same = old[key].version == new[key].version
            lines.append(f"~ {key[0]} {old[key].version} -> {'another build' if same else new[key].version}")
    return lines
