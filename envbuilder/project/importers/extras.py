"""Find the framework among a project's extras, where libraries often keep it."""

import re

from envbuilder.frameworks.tensorflow.in_projects import EXTRA_NAMES, says_the_release
from envbuilder.model.kinds import Platform
from envbuilder.model.requirements import UserRequirement
from envbuilder.model.specifiers import holds
from envbuilder.project.importers import reasons
from envbuilder.project.importers.imported import PYTHON_MINORS, ImportedRequirements


def take_extra_with_framework(imported: ImportedRequirements, platform: Platform) -> None:
    """Add the extra that holds the framework, if the project's own dependencies do not. Report the others."""
    holders = [name for name, group in imported.optional.items() if _has_framework(group, platform)]
    taken = None
    if holders and not _has_framework([*imported.pip, *imported.conda], platform):
        taken = _likeliest({name: set(imported.optional[name]) for name in holders})
        imported.pip += imported.optional[taken]
    for name in imported.optional:
        imported.changes.add(reasons.EXTRA if name == taken else reasons.OPTIONAL, name)


def _likeliest(holders: dict[str, set[UserRequirement]]) -> str:
    """Return the extra that is likeliest by its name. Of equals, one that only adds to another is passed over."""
    named = ([name for name in holders if re.fullmatch(pattern, name, re.IGNORECASE)] for pattern in EXTRA_NAMES)
    equals = next(filter(None, named), list(holders))
    return next(name for name in equals if not any(holders[other] < holders[name] for other in equals))


def _has_framework(requirements: list[UserRequirement], platform: Platform) -> bool:
    markers = [requirement.marker for requirement in requirements if says_the_release(requirement.name)]
    return any(holds(marker, platform, python) for marker in markers for python in PYTHON_MINORS)
