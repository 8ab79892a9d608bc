"""Read Pipenv's Pipfile and Pipfile.lock."""

import os
from pathlib import Path

from envbuilder.model.requirements import UserRequirement, parse_pip, with_specifier
from envbuilder.project.importers.imported import DependencyFile, ImportedRequirements
from envbuilder.project.importers.lines import (
    counted_from_root,
    git_url,
    parse_python_range,
    path_line,
    requirement_line,
)
from envbuilder.project.importers.locks import take_locked
from envbuilder.project.importers.tables import Table, index_addresses
from envbuilder.system.textio import parse_json, read_text

FILE_NAME = "Pipfile"
_NOT_CATEGORIES = ("source", "requires", "scripts", "pipenv", "pipfile", "packages")
# An entry may give a marker's condition under the variable's name: sys_platform = "== 'win32'".
_MARKER_VARIABLES = ("os_name", "sys_platform", "platform_machine", "platform_system", "python_version")


def read_pipfile(file: DependencyFile) -> ImportedRequirements:
    """Read [packages]. Every other category is optional."""
    document = Table.of_toml(file.path, file.text)
    imported = ImportedRequirements(python=_python(document.table("requires")))
    packages = document.table("packages")
    imported.pip = _requirements(packages, file.root)
    indexes = index_addresses(document, "source")
    for name in packages.values:
        for index in (entry.text("index") for entry in packages.entries(name, shorthand_for="version")):
            if index not in ("", "pypi"):
                imported.leave_out_source(name, indexes.get(index, index))
    for category, values in document.values.items():
        if category not in _NOT_CATEGORIES and isinstance(values, dict):
            imported.optional[category] = _requirements(document.table(category), file.root)
    return imported


def read_pipfile_lock(file: DependencyFile) -> ImportedRequirements:
    """Read the locked versions. With no Pipfile beside it, every package counts as asked for."""
    document = Table(parse_json(file.text, str(file.path)), file.path, file.text)
    packages = _requirements(document.table("default"), file.root)
    manifest = file.path.with_name(FILE_NAME)
    if os.path.isfile(manifest):
        imported = read_pipfile(file._replace(path=manifest, text=read_text(manifest)))
        imported.included.append(manifest)
    else:
        imported = ImportedRequirements(python=_python(document.table("_meta", "requires")))
        imported.pip = [with_specifier(each, "") if each.specifier else each for each in packages]
    take_locked(imported, packages)
    return imported


def _python(requires: Table) -> str:
    key = "python_version" if "python_version" in requires.values else "python_full_version"
    return "" if requires.text(key) == "*" else requires.parse(key, parse_python_range)


def _requirements(table: Table, root: Path) -> list[UserRequirement]:
    found = []
    for name in table.values:
        for entry in table.entries(name, shorthand_for="version"):
            requirement = table.parse(name, parse_pip, _line(name, entry))
            found.append(counted_from_root(requirement, table.path.parent, root))
    return found


def _line(name: str, entry: Table) -> str:
    extras = entry.texts("extras")
    place = entry.text("path") or entry.text("file")
    if place and "://" not in place:
        return path_line(place, extras, editable=bool(entry.values.get("editable")))
    if repository := entry.text("git"):
        place = git_url(repository, entry.text("ref"), entry.text("subdirectory"))
    markers = [f"{variable} {entry.text(variable)}" for variable in _MARKER_VARIABLES if variable in entry.values]
    version = entry.text("version").strip()
    specifier = f"=={version}" if version[:1].isdigit() else "" if version == "*" else version
    return requirement_line(name, extras, specifier, place, [entry.text("markers"), *markers])
