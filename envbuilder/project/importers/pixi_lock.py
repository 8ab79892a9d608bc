"""Read pixi.lock, with the names that the manifest beside it asks for."""

import os

from envbuilder.frameworks.in_projects import framework_named_by
from envbuilder.model.errors import InputError
from envbuilder.model.package_names import pypi_name
from envbuilder.model.requirements import parse_pip
from envbuilder.project.importers import pyproject, reasons
from envbuilder.project.importers.conda_list import add_conda_package, package_at
from envbuilder.project.importers.imported import DependencyFile, ImportedRequirements
from envbuilder.project.importers.lines import locked_git_url, requirement_line
from envbuilder.project.importers.tables import Table
from envbuilder.system.textio import parse_yaml, read_text

_DEFAULT = "default"
_OWN_MANIFEST = "pixi.toml"


def read_pixi_lock(file: DependencyFile) -> ImportedRequirements:
    """Read one environment: the default, or else the smallest that has a framework."""
    document = Table(parse_yaml(file.text, str(file.path)), file.path, file.text)
    environments = document.table("environments")
    if not environments.values:
        raise InputError("it has no `environments:`", where=f"{file.path}:1", hint="let a newer pixi write it again")
    # Format 6 keys a wheel by `pypi`; earlier ones by `url` or `path`.
    wheels = {each.text("pypi") or each.text("url") or each.text("path"): each for each in document.tables("packages")}
    # From format 7, a project may name its platforms as it likes.
    platforms = [each.text("name") for each in document.tables("platforms") if each.text("subdir") == file.platform]
    platforms.append(file.platform)
    read = {name: _read_environment(environments.table(name), wheels, platforms) for name in environments.values}

    def rank(name: str) -> tuple[bool, bool, int]:
        packages = [*read[name].conda, *read[name].pip]
        return not any(map(framework_named_by, packages)), name != _DEFAULT, len(packages)

    chosen = min(read, key=rank)
    imported = read[chosen]
    imported.optional = {name: [] for name in read if name != chosen}
    _read_manifest(file, imported)
    return imported


def _read_environment(environment: Table, wheels: dict[str, Table], platforms: list[str]) -> ImportedRequirements:
    """Read the packages of the first of `platforms` that it has, or else of its own first."""
    imported = ImportedRequirements(is_dump=True)
    imported.channels = {each.text("url"): each.at() for each in environment.tables("channels")}
    by_platform = environment.table("packages")
    platform = next((name for name in (*platforms, *by_platform.values) if name in by_platform.values), "")
    for entry in by_platform.tables(platform):
        address = entry.text("pypi")
        if entry.text("conda").endswith((".conda", ".tar.bz2")):
            add_conda_package(imported, entry.parse("conda", package_at), origin=entry.text("conda"))
        elif "://" in address and address in wheels:
            imported.pip.append(entry.parse("pypi", parse_pip, _line(address, wheels[address])))
        else:
            imported.changes.add(reasons.LOCAL, address or entry.text("conda") or entry.text("conda_source"))
    return imported


def _line(address: str, wheel: Table) -> str:
    if address.startswith("git+"):
        return requirement_line(wheel.text("name"), url=locked_git_url(address))
    if address.startswith("direct+"):
        return requirement_line(wheel.text("name"), url=address.removeprefix("direct+"))
    return f"{wheel.text('name')}=={wheel.text('version')}"


def _read_manifest(lock: DependencyFile, imported: ImportedRequirements) -> None:
    """Set `direct` to the names in any feature of the manifest, if that is there."""
    path = lock.path.with_name(_OWN_MANIFEST)
    names = set()
    if os.path.isfile(path):
        top = Table.of_toml(path, read_text(path))
    elif project := pyproject.read_beside(lock):
        path = lock.path.with_name(pyproject.FILE_NAME)
        top = Table.of_toml(path, read_text(path)).table("tool", "pixi")
        names = {each.name for group in (project.pip, *project.optional.values()) for each in group}
    else:
        return
    features = [top, *_children(top.table("feature"))]
    for section in [*features, *(each for feature in features for each in _children(feature.table("target")))]:
        names.update(section.table("dependencies").values, section.table("pypi-dependencies").values)
    imported.direct = frozenset(pypi_name(name.lower()) for name in names)
    imported.included.append(path)


def _children(table: Table) -> list[Table]:
    return [table.table(name) for name in table.values]
