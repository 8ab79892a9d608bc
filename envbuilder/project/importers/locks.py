"""What the readers of other tools' locks share."""

from envbuilder.model.requirements import UserRequirement, parse_pip
from envbuilder.model.specifiers import overlap, pinned_version
from envbuilder.model.versions import Numbers, is_cpu_build, numbers
from envbuilder.project.importers.imported import ImportedRequirements
from envbuilder.project.importers.lines import requirement_line


def take_locked(imported: ImportedRequirements, packages: list[UserRequirement]) -> None:
    """Add a lock's packages, each an exact version or an address, to what its manifest asks for.

    An address replaces the manifest's own, since it names the commit. That of an indirect dependency is added,
    or its name would be looked for on PyPI.
    """
    imported.locked = [package for package in packages if package.specifier]
    addresses = {package.name: package for package in packages if package.url}
    optional = {each.name for group in imported.optional.values() for each in group}
    direct = {requirement.name for requirement in imported.pip}
    imported.pip = [_at_address(each, addresses.get(each.name)) for each in imported.pip]
    imported.pip += [package for name, package in addresses.items() if name not in direct | optional]


def without_alternatives(locked: list[UserRequirement], asked: list[UserRequirement]) -> list[UserRequirement]:
    """Return one line for each locked package: the newest that the project's own lines allow.

    A lock for extras that conflict has several under the same markers. All the lines must be ones that hold.
    """

    def merit(line: UserRequirement) -> tuple[bool, Numbers, bool]:
        is_allowed = all(overlap(line.specifier, each.specifier) for each in asked if each.name == line.name)
        version = pinned_version(line.specifier) or ""
        return is_allowed, numbers(version), not is_cpu_build(version)

    best = {line.name: line for line in sorted(locked, key=merit)}
    return [line for line in locked if best[line.name] is line]


def _at_address(requirement: UserRequirement, locked: UserRequirement | None) -> UserRequirement:
    if not locked:
        return requirement
    extras = sorted(requirement.extras)
    return parse_pip(requirement_line(requirement.name, extras, url=locked.url, markers=[requirement.marker]))
