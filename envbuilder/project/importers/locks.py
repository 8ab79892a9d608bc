"""What the readers of other tools' locks share."""

from envbuilder.model.requirements import UserRequirement, parse_pip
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


def _at_address(requirement: UserRequirement, locked: UserRequirement | None) -> UserRequirement:
    if not locked:
        return requirement
    extras = sorted(requirement.extras)
    return parse_pip(requirement_line(requirement.name, extras, url=locked.url, markers=[requirement.marker]))
