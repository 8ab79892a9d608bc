"""Expand the lines by which a project asks for its own extras, such as `own[core]` in the project `own`."""

from collections.abc import Mapping

from envbuilder.model.requirements import UserRequirement, parse_named
from envbuilder.model.specifiers import normalise
from envbuilder.project.importers.imported import ImportedRequirements
from envbuilder.project.importers.lines import requirement_line


def expand_own_extras(imported: ImportedRequirements) -> None:
    """Expand such lines in a project's dependencies and in each of its extras."""
    name, extras = imported.name, imported.optional
    imported.pip = with_own_extras(imported.pip, name, extras)
    imported.optional = {extra: with_own_extras(lines, name, extras) for extra, lines in extras.items()}


def with_own_extras(
    lines: list[UserRequirement], project: str, extras: Mapping[str, list[UserRequirement]]
) -> list[UserRequirement]:
    """Return the lines, with each that names `project` replaced by the packages of the extras that it asks for."""
    by_name = {normalise(name): members for name, members in extras.items()}
    expanded = []
    seen: set[tuple[str, frozenset[str]]] = set()  # extras may include each other
    waiting = [(line, frozenset[str]()) for line in reversed(lines)]  # each with the markers that lead to it
    while waiting:
        line, markers = waiting.pop()
        if not project or line.name != project:
            expanded.append(_only_where(line, markers))
            continue
        if line.marker:
            markers |= {line.marker}
        for extra in sorted(line.extras, reverse=True):
            if (extra, markers) not in seen:
                seen.add((extra, markers))
                waiting += [(member, markers) for member in reversed(by_name.get(extra, []))]
    return list(dict.fromkeys(expanded))


def _only_where(line: UserRequirement, markers: frozenset[str]) -> UserRequirement:
    if not markers or not line.name:  # a path takes no marker
        return line
    conditions = sorted(markers | {line.marker})
    return parse_named(requirement_line(line.name, sorted(line.extras), line.specifier, line.url, conditions))
