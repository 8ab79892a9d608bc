"""Find the framework among a project's extras, where libraries often keep it."""

import re

from envbuilder.frameworks.in_projects import framework_named_by, goes_with_a_release, is_named_for
from envbuilder.model.kinds import FRAMEWORKS, Framework, Platform
from envbuilder.model.requirements import UserRequirement
from envbuilder.project.importers import reasons
from envbuilder.project.importers.imported import ImportedRequirements
from envbuilder.project.importers.needs import implied_among, named_among

# The words in the name of a group or a file that holds the tools of a project's developers.
FOR_DEVELOPERS = {
    *("dev", "devel", "develop", "development", "test", "tests", "testing", "ci"),
    *("doc", "docs", "documentation", "lint", "linting", "typing"),
}
_FOR_GPUS = r"gpu|cuda|cu\d"


def words_in(name: str) -> set[str]:
    """Return the words in the name of a group or a file, in lower case."""
    return set(re.split(r"[\W_]+", name.lower()))


def take_extra_with_framework(imported: ImportedRequirements, platform: Platform) -> None:
    """Add the extra that holds a framework, if the project's own dependencies name none. Report the others."""
    for name in imported.optional:
        imported.changes.add(reasons.OPTIONAL, name)
    own = [*imported.pip, *imported.conda]
    if named_among(own, platform):
        return
    implied = implied_among([*own, *imported.indirect], platform)
    wanted = [framework for framework in FRAMEWORKS if framework in implied or not implied]
    for_users = [framework for framework in wanted if any(map(_is_for_users, _holders(imported, framework, platform)))]
    if found := for_users or [framework for framework in wanted if _holders(imported, framework, platform)]:
        take_extra_of(found[0], imported, platform)


def take_extra_of(framework: Framework, imported: ImportedRequirements, platform: Platform) -> None:
    """Add the likeliest extra that holds a framework, if there is one and the project does not name it already."""
    holders = _holders(imported, framework, platform)
    if not holders or framework in named_among([*imported.pip, *imported.conda], platform):
        return
    for_users = list(filter(_is_for_users, holders))
    taken = _likeliest({name: set(imported.optional[name]) for name in for_users or holders}, framework)
    imported.changes.withdraw(reasons.OPTIONAL, taken)
    if for_users:
        imported.pip += imported.optional[taken]
        imported.changes.add(reasons.EXTRA, taken)
    else:
        _take_without_tools(imported, taken, framework)


def _holders(imported: ImportedRequirements, framework: Framework, platform: Platform) -> list[str]:
    return [name for name, group in imported.optional.items() if framework in named_among(group, platform)]


def _is_for_users(group: str) -> bool:
    return not words_in(group) & FOR_DEVELOPERS


def _take_without_tools(imported: ImportedRequirements, group: str, framework: Framework) -> None:
    """Add the framework and its companions from a developers' group, and report its other lines."""
    imported.changes.add(reasons.PART_OF_GROUP, group)
    for line in imported.optional[group]:
        if framework_named_by(line) == framework or goes_with_a_release(line.name, [framework]):
            imported.pip.append(line)
        else:
            imported.changes.add(reasons.REST_OF_GROUP, line.text)


def _likeliest(holders: dict[str, set[UserRequirement]], framework: Framework) -> str:
    """Return the extra that is likeliest by its name. Of equals, one that only adds to another is passed over."""
    for_gpus = [name for name in holders if re.search(_FOR_GPUS, name, re.IGNORECASE)]
    for_gpus.sort(key=_cuda_in_name, reverse=True)
    equals = for_gpus or [name for name in holders if is_named_for(name, framework)] or list(holders)
    return next(name for name in equals if not any(holders[other] < holders[name] for other in equals))


def _cuda_in_name(extra: str) -> str:
    """Return the digits of the CUDA that an extra is named for, as in cu118 or cuda12. They sort as text."""
    found = re.search(r"cu(?:da)?(1\d+)", extra, re.IGNORECASE)
    return found[1] if found else ""
