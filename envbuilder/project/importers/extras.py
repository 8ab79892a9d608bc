"""Find the framework among a project's extras, where libraries often keep it."""

import re

from envbuilder.frameworks.tensorflow.in_projects import EXTRA_NAMES, goes_with_a_release, says_the_release
from envbuilder.model.kinds import Platform
from envbuilder.model.requirements import UserRequirement
from envbuilder.model.specifiers import holds
from envbuilder.project.importers import reasons
from envbuilder.project.importers.imported import PYTHON_MINORS, ImportedRequirements

# The words in the name of a group or a file that holds the tools of a project's developers.
FOR_DEVELOPERS = {
    *("dev", "devel", "develop", "development", "test", "tests", "testing", "ci"),
    *("doc", "docs", "documentation", "lint", "linting", "typing"),
}


def words_in(name: str) -> set[str]:
    """Return the words in the name of a group or a file, in lower case."""
    return set(re.split(r"[\W_]+", name.lower()))


def take_extra_with_framework(imported: ImportedRequirements, platform: Platform) -> None:
    """Add the extra that holds the framework, if the project's own dependencies do not. Report the others."""
    holders = [name for name, group in imported.optional.items() if _has_framework(group, platform)]
    taken = None
    if holders and not _has_framework([*imported.pip, *imported.conda], platform):
        for_users = [name for name in holders if not words_in(name) & FOR_DEVELOPERS]
        taken = _likeliest({name: set(imported.optional[name]) for name in for_users or holders})
        if for_users:
            imported.pip += imported.optional[taken]
            imported.changes.add(reasons.EXTRA, taken)
        else:
            _take_without_tools(imported, taken)
    for name in imported.optional:
        if name != taken:
            imported.changes.add(reasons.OPTIONAL, name)


def _take_without_tools(imported: ImportedRequirements, group: str) -> None:
    """Add the framework and its companions from a developers' group, and report its other lines."""
    imported.changes.add(reasons.PART_OF_GROUP, group)
    for line in imported.optional[group]:
        if says_the_release(line.name) or goes_with_a_release(line.name):
            imported.pip.append(line)
        else:
            imported.changes.add(reasons.REST_OF_GROUP, line.text)


def _likeliest(holders: dict[str, set[UserRequirement]]) -> str:
    """Return the extra that is likeliest by its name. Of equals, one that only adds to another is passed over."""
    named = ([name for name in holders if re.fullmatch(pattern, name, re.IGNORECASE)] for pattern in EXTRA_NAMES)
    equals = next(filter(None, named), list(holders))
    return next(name for name in equals if not any(holders[other] < holders[name] for other in equals))


def _has_framework(requirements: list[UserRequirement], platform: Platform) -> bool:
    markers = [requirement.marker for requirement in requirements if says_the_release(requirement.name)]
    return any(holds(marker, platform, python) for marker in markers for python in PYTHON_MINORS)
