"""Read poetry.lock, with the pyproject.toml beside it."""

from envbuilder.model.requirements import UserRequirement, parse_pip
from envbuilder.model.specifiers import normalise
from envbuilder.project.importers import pyproject, reasons
from envbuilder.project.importers.imported import DependencyFile, ImportedRequirements
from envbuilder.project.importers.lines import git_url, requirement_line
from envbuilder.project.importers.locks import take_locked
from envbuilder.project.importers.poetry import parse_constraint
from envbuilder.project.importers.tables import Table

_MAIN = "main"
_LOCAL_SOURCES = ("directory", "file")


def read_poetry_lock(file: DependencyFile) -> ImportedRequirements:
    """Read the locked versions. With no pyproject.toml, the packages that no other needs count as asked for."""
    document = Table.of_toml(file.path, file.text)
    packages = document.tables("package")
    from_index_or_address = [each for each in packages if each.table("source").text("type") not in _LOCAL_SOURCES]
    imported = pyproject.read_beside(file)
    if imported is None:
        imported = ImportedRequirements(python=document.table("metadata").parse("python-versions", parse_constraint))
        main = [package for package in from_index_or_address if _is_main(package)]
        needed = {normalise(name) for package in main for name in package.table("dependencies").values}
        named = [package.parse("name", parse_pip) for package in main]
        imported.pip = [requirement for requirement in named if requirement.name not in needed]
        for package in packages:
            if package.table("source").text("type") in _LOCAL_SOURCES:
                imported.changes.add(reasons.LOCAL, package.text("name"))
    take_locked(imported, [_locked(package) for package in from_index_or_address])
    return imported


def _is_main(package: Table) -> bool:
    groups = package.texts("groups") or [package.text("category") or _MAIN]  # the older field is `category`
    return _MAIN in groups and not package.values.get("optional")


def _locked(package: Table) -> UserRequirement:
    source = package.table("source")
    url = source.text("url") if source.text("type") == "url" else ""
    if source.text("type") == "git":
        revision = source.text("resolved_reference") or source.text("reference")
        url = git_url(source.text("url"), revision, source.text("subdirectory"))
    is_by_group = isinstance(package.values.get("markers"), dict)
    marker = package.table("markers").text(_MAIN) if is_by_group else package.text("markers")
    if "extra" in marker:  # it would never hold, since no extra of the project is installed by name
        marker = ""
    line = requirement_line(package.text("name"), specifier=f"=={package.text('version')}", url=url, markers=[marker])
    return package.parse(package.text("name"), parse_pip, line)
