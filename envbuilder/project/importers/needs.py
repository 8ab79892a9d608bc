"""The frameworks that the lines of a dependency file ask for."""

from collections.abc import Iterable

from envbuilder.frameworks.in_projects import framework_named_by, frameworks_needed_by
from envbuilder.model.kinds import Framework, Platform
from envbuilder.model.requirements import UserRequirement
from envbuilder.model.specifiers import holds
from envbuilder.project.importers.imported import PYTHON_MINORS


def named_among(lines: Iterable[UserRequirement], platform: Platform) -> set[Framework]:
    """Return the frameworks that the lines name, for this system and some Python."""
    named = ((framework_named_by(line), line) for line in lines)
    return {framework for framework, line in named if framework and may_hold(line, platform)}


def implied_among(lines: Iterable[UserRequirement], platform: Platform) -> set[Framework]:
    """Return the frameworks that the lines' packages are known to need, on this system and some Python."""
    return {framework for line in lines for framework in frameworks_needed_by(line) if may_hold(line, platform)}


def may_hold(line: UserRequirement, platform: Platform) -> bool:
    """Return whether a line's marker holds on this system, with any Python."""
    return any(holds(line.marker, platform, python) for python in PYTHON_MINORS)
