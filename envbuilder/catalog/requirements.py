"""Reduce a wheel's requirements to what they ask on one platform, in a form that is short and quick to read."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

from packaging.requirements import InvalidRequirement, Requirement

from envbuilder.model.kinds import Platform
from envbuilder.model.specifiers import holds, implies, normalise
from envbuilder.model.versions import numbers


def parse_all(requirements: Iterable[str]) -> list[Requirement]:
    """Parse the requirements in a package's metadata. One that cannot be parsed says nothing."""
    parsed = []
    for text in requirements:
        with contextlib.suppress(InvalidRequirement):
            parsed.append(Requirement(text))
    return parsed


def asked_on(requirements: Iterable[str], platform: Platform, pythons: Sequence[str], extra: str = "") -> list[str]:
    """Return the requirements that hold on a platform, with `extra` and for any of `pythons`.

    A marker remains only on one that holds for just some of those Pythons, and then it names only them.
    """
    asked = []
    for requirement in parse_all(requirements):
        marker = str(requirement.marker or "")
        served = [python for python in pythons if holds(marker, platform, numbers(python), extra)]
        if served:
            extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
            asked.append(f"{normalise(requirement.name)}{extras}{requirement.specifier}{_marker_for(served, pythons)}")
    return asked


def _marker_for(served: Sequence[str], pythons: Sequence[str]) -> str:
    """Return the ending of a requirement that holds for a run of `pythons`, which come the oldest first."""
    after_last = pythons.index(served[-1]) + 1
    conditions = []
    if served[0] != pythons[0]:
        conditions.append(f'python_version >= "{served[0]}"')
    if after_last < len(pythons):
        conditions.append(f'python_version < "{pythons[after_last]}"')
    return f"; {' and '.join(conditions)}" if conditions else ""


def merged(requirements: Iterable[str]) -> list[str]:
    """Return one requirement for each package and marker, without extras or a bound that another makes needless."""
    clauses: dict[tuple[str, str], set[str]] = defaultdict(set)
    for requirement in parse_all(requirements):
        clauses[requirement.name, str(requirement.marker or "")].update(map(str, requirement.specifier))
    return [
        name + ",".join(_strongest(asked)) + (f"; {marker}" if marker else "")
        for (name, marker), asked in sorted(clauses.items())
    ]


def _strongest(clauses: Iterable[str]) -> list[str]:
    kept = sorted(clauses)
    for clause in list(kept):
        if any(other != clause and implies(other, clause) for other in kept):
            kept.remove(clause)
    return kept
