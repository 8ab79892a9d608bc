"""What the project's packages say of the stack, where they name a part of PyTorch or JAX."""

import re
from collections.abc import Iterable, Iterator, Sequence

from envbuilder.frameworks.jax.names import cuda_major_of_plugin
from envbuilder.frameworks.names import conda_framework_of, framework_of, has_its_version
from envbuilder.model.kinds import CPU_VARIANT, Framework, Platform
from envbuilder.model.requirements import UserRequirement, narrowed
from envbuilder.model.specifiers import both, holds, pinned_version
from envbuilder.model.versions import variant_of
from envbuilder.selection.wishes import Wish

_PYTHONS = [(3, minor) for minor in range(6, 20)]
_CUDA_EXTRA = r"cuda(?P<major>\d\d)(?:-.+)?"


def framework_lines(pip: Sequence[UserRequirement]) -> tuple[UserRequirement, ...]:
    """Return the lines that name a part of PyTorch or JAX."""
    return tuple(line for line in pip if framework_of(line.name) not in (None, "tensorflow"))


def supplied_frameworks(pip: Sequence[UserRequirement], conda: Sequence[UserRequirement]) -> set[Framework]:
    """Return the frameworks that the project takes from an address of its own, or any part of which from conda."""
    from_conda = (conda_framework_of(line.name) or framework_of(line.name) for line in conda)
    from_address = (framework_of(line.name) for line in pip if line.url and has_its_version(line.name))
    return set(filter(None, (*from_conda, *from_address)))


def without_cuda(lines: Iterable[UserRequirement]) -> Iterator[UserRequirement]:
    """Yield the lines as a CPU target is to have them: without JAX's plugins, or the extras that bring those."""
    for line in lines:
        for_cuda = {extra for extra in line.extras if extra.startswith("cuda")}
        if for_cuda and framework_of(line.name) and not line.url:
            yield narrowed(line._replace(extras=line.extras - for_cuda))
        elif not cuda_major_of_plugin(line.name):
            yield line


def may_hold_on(line: UserRequirement, platform: Platform) -> bool:
    """Return whether a line's marker is true for some Python on a platform."""
    return any(holds(line.marker, platform, python) for python in _PYTHONS)


def wish_in(lines: Iterable[UserRequirement], framework: Framework, platform: Platform) -> Wish:
    """Return what the lines ask of a framework on every Python."""
    own = [line for line in lines if framework_of(line.name) == framework and holds(line.marker, platform, None)]
    releases = both(*(line.specifier for line in own if has_its_version(line.name)))
    variants = [CPU_VARIANT if CPU_VARIANT in line.extras else _variant_pinned_by(line) for line in own]
    return Wish(releases, next(filter(None, variants), ""))


def _variant_pinned_by(line: UserRequirement) -> str:
    return variant_of(pinned_version(line.specifier) or "")


def cuda_major_in(lines: Iterable[UserRequirement]) -> int | None:
    """Return the CUDA that a line asks for, as jax[cuda12] does; None if none does."""
    for line in lines:
        extras = [found for extra in line.extras if (found := re.fullmatch(_CUDA_EXTRA, extra))]
        major = int(extras[0]["major"]) if extras else cuda_major_of_plugin(line.name)
        if major:
            return major
    return None
