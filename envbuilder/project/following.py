"""Read the pyproject.toml that an environment follows, so that its dependencies are written once."""

from pathlib import Path
from typing import NamedTuple

from envbuilder.model.kinds import CPU_VARIANT, Platform
from envbuilder.model.requirements import UserRequirement
from envbuilder.model.specifiers import normalise
from envbuilder.project.conversion.frameworks import needed_frameworks
from envbuilder.project.conversion.packages import followed_packages, group_packages
from envbuilder.project.conversion.stack import draft_with_stack, python_as_written
from envbuilder.project.importers import reasons
from envbuilder.project.importers.extras import take_extra_with_framework
from envbuilder.project.importers.imported import DependencyFile
from envbuilder.project.importers.pyproject import read_dependency_groups, read_pyproject
from envbuilder.project.importers.reasons import Changes
from envbuilder.selection.constraints import Constraints, parse_python_or_range
from envbuilder.selection.wishes import Wish


class Followed(NamedTuple):
    """What a pyproject.toml asks for."""

    constraints: Constraints  # its frameworks, their releases and its Python
    pip: list[UserRequirement]
    changes: Changes  # the lines that are not followed
    dependency_groups: dict[str, list[UserRequirement]]


def read_followed(path: Path, text: str, root: Path, platform: Platform) -> Followed:
    """Read the file's dependencies, its frameworks and its Python, as they are meant for `platform`."""
    file = DependencyFile(path, text, root, platform)
    imported = read_pyproject(file)
    groups = read_dependency_groups(file)
    take_extra_with_framework(imported, platform)
    needed = needed_frameworks(imported, platform)
    draft = draft_with_stack(imported, platform, needed)
    python = python_as_written(draft.pythons)
    constraints = parse_python_or_range(python, str(path)) if python else Constraints()
    pip = followed_packages(imported, draft)
    if imported.as_of:
        draft.changes.add(reasons.DATE_NOT_FOLLOWED, imported.as_of)
    draft.changes.follow_groups(groups)
    dependency_groups = {normalise(name): group_packages(lines, draft) for name, lines in groups.items()}
    for framework, releases in draft.releases.items():
        constraints = constraints.with_wish(framework, Wish(releases, CPU_VARIANT if framework in draft.on_cpu else ""))
    constraints = constraints._replace(frameworks=tuple(draft.in_stack) if needed else ())
    return Followed(constraints, pip, draft.changes, dependency_groups)
