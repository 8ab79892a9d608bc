"""Read uv.lock, with the pyproject.toml beside it."""

from envbuilder.model.errors import NewerFormatError
from envbuilder.model.requirements import UserRequirement, parse_named, parse_pip
from envbuilder.project.importers import pyproject, reasons
from envbuilder.project.importers.imported import DependencyFile, ImportedRequirements
from envbuilder.project.importers.lines import locked_git_url, parse_python_range, requirement_line
from envbuilder.project.importers.locks import take_locked
from envbuilder.project.importers.tables import Table

_FORMAT = 1
_REMOTE_SOURCES = ("registry", "git", "url")


def read_uv_lock(file: DependencyFile) -> ImportedRequirements:
    """Read the locked versions. With no pyproject.toml, the lock's own entry for the project says what it asks for."""
    document = Table.of_toml(file.path, file.text)
    if document.text("version") != str(_FORMAT):
        raise NewerFormatError("uv's lock", document.text("version") or "none", _FORMAT, where=document.at("version"))
    packages = document.tables("package")
    remote = [package for package in packages if _is_remote(package)]
    imported = pyproject.read_beside(file)
    if not imported or not (imported.pip or imported.optional):  # the top of a workspace may ask for nothing itself
        imported = _asked_for_by([package for package in packages if not _is_remote(package)])
    imported.python = imported.python or document.parse("requires-python", parse_python_range)
    take_locked(imported, [_locked(package) for package in remote])
    return imported


def _is_remote(package: Table) -> bool:
    return any(kind in package.table("source").values for kind in _REMOTE_SOURCES)


def _asked_for_by(local_packages: list[Table]) -> ImportedRequirements:
    imported = ImportedRequirements()
    local_names = {package.text("name") for package in local_packages}
    for package in local_packages:
        imported.changes.add(reasons.LOCAL, package.text("name"))
        imported.pip += _dependencies(package, "dependencies", besides=local_names)
        extras = package.table("optional-dependencies")
        for name in extras.values:
            imported.optional[name] = _dependencies(extras, name, besides=local_names)
    return imported


def _dependencies(table: Table, key: str, besides: set[str]) -> list[UserRequirement]:
    entries = [entry for entry in table.tables(key) if entry.text("name") not in besides]
    lines = [
        requirement_line(each.text("name"), each.texts("extra"), markers=[each.text("marker")]) for each in entries
    ]
    return [table.parse(key, parse_pip, line) for line in lines]


def _locked(package: Table) -> UserRequirement:
    source = package.table("source")
    url = locked_git_url(source.text("git")) if source.text("git") else source.text("url")
    # A package has these where the lock holds it in several versions.
    marker = " or ".join(f"({each})" for each in package.texts("resolution-markers"))
    line = requirement_line(package.text("name"), specifier=f"=={package.text('version')}", url=url, markers=[marker])
    # With many forks, the markers are longer than a line that a user may give.
    return package.parse(package.text("name"), parse_pip if url else parse_named, line)
