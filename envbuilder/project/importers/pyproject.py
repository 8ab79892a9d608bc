"""Read pyproject.toml: the standard table, with uv's sources and setuptools' dynamic files, and Poetry's tables."""

import glob
import os
from pathlib import Path

from envbuilder.frameworks.in_projects import framework_named_by
from envbuilder.model.errors import InputError, did_you_mean
from envbuilder.model.requirements import UserRequirement, parse_pip
from envbuilder.model.specifiers import normalise
from envbuilder.project.importers.imported import DependencyFile, ImportedRequirements
from envbuilder.project.importers.lines import (
    counted_from_root,
    git_url,
    parse_python_range,
    path_line,
    requirement_line,
)
from envbuilder.project.importers.own_extras import with_own_extras
from envbuilder.project.importers.poetry import read_poetry
from envbuilder.project.importers.requirements_txt import RequirementsReader
from envbuilder.project.importers.tables import Table, index_addresses
from envbuilder.project.importers.uv_settings import read_uv_settings
from envbuilder.system.textio import read_text

FILE_NAME = "pyproject.toml"


def read_pyproject(file: DependencyFile) -> ImportedRequirements:
    """Read a project's dependencies. Where both kinds of table list them, the standard one counts."""
    document = Table.of_toml(file.path, file.text)
    project = document.table("project")
    imported = ImportedRequirements(python=project.parse("requires-python", parse_python_range))
    read_poetry(document.table("tool", "poetry"), file.root, imported)

    imported.name = normalise(project.text("name"))
    table = project.table("optional-dependencies")
    extras = {name: _requirements(table, name) for name in table.values}
    sources = _Sources(document, file.root, imported)
    if "dependencies" in project.values:
        imported.pip = sources.applied_to(
            with_own_extras(_requirements(project, "dependencies"), imported.name, extras)
        )
    elif "dependencies" in project.texts("dynamic") and not imported.pip:
        _read_dynamic(document, file, imported)
    for name, lines in (extras | _dependency_groups(document)).items():
        group = with_own_extras(lines, imported.name, extras)
        may_be_taken = any(map(framework_named_by, group))
        imported.optional[name] = sources.applied_to(group) if may_be_taken else group
    read_uv_settings(document.table("tool", "uv"), imported)
    return imported


def read_dependency_groups(file: DependencyFile) -> dict[str, list[UserRequirement]]:
    """Return the requirements of each dependency group, but for groups that uv is told conflict with something."""
    document = Table.of_toml(file.path, file.text)
    project = document.table("project")
    table = project.table("optional-dependencies")
    extras = {name: _requirements(table, name) for name in table.values}
    sources = _Sources(document, file.root, ImportedRequirements())
    conflicts = [each for each in document.table("tool", "uv").items("conflicts") if isinstance(each, list)]
    in_conflict = {normalise(str(side.get("group"))) for each in conflicts for side in each if isinstance(side, dict)}
    _refuse_unknown_includes(document.table("dependency-groups"))
    return {
        name: sources.applied_to(with_own_extras(lines, normalise(project.text("name")), extras))
        for name, lines in _dependency_groups(document).items()
        if normalise(name) not in in_conflict
    }


def _refuse_unknown_includes(table: Table) -> None:
    known = [normalise(key) for key in table.values]
    for key in table.values:
        for name in (str(item.get("include-group")) for item in table.items(key) if isinstance(item, dict)):
            if normalise(name) not in known:
                problem = f"{key} includes the dependency group {name!r}, which does not exist"
                raise InputError(problem, where=table.at(key), hint=did_you_mean(name, known))


def read_beside(lock: DependencyFile) -> ImportedRequirements | None:
    """Read the pyproject.toml that a lock was made from; None if it is not there."""
    path = lock.path.with_name(FILE_NAME)
    if not os.path.isfile(path):
        return None
    imported = read_pyproject(lock._replace(path=path, text=read_text(path)))
    imported.included.append(path)
    return imported


def _requirements(table: Table, key: str) -> list[UserRequirement]:
    """Return the requirements in a list. A table in it, by which one group includes another, is passed over."""
    return [table.parse(key, parse_pip, str(item)) for item in table.items(key) if not isinstance(item, dict)]


def _dependency_groups(document: Table) -> dict[str, list[UserRequirement]]:
    """Return the requirements of each dependency group, with those of the groups that it includes."""
    table = document.table("dependency-groups")
    keys = {normalise(key): key for key in table.values}
    groups = {}
    for name in table.values:
        reached = [name]
        for key in reached:  # which grows
            includes = [str(item.get("include-group")) for item in table.items(key) if isinstance(item, dict)]
            included = dict.fromkeys(keys[each] for each in map(normalise, includes) if each in keys)
            reached += [each for each in included if each not in reached]
        groups[name] = [line for key in reached for line in _requirements(table, key)]
    if older_form := _requirements(document.table("tool", "uv"), "dev-dependencies"):
        groups["dev"] = groups.get("dev", []) + older_form
    return groups


def _read_dynamic(document: Table, file: DependencyFile, imported: ImportedRequirements) -> None:
    """Read the requirements files from which setuptools, or hatch's plug-in, takes the dependencies."""
    of_hatch = document.table("tool", "hatch", "metadata", "hooks", "requirements_txt")
    of_setuptools = document.table("tool", "setuptools", "dynamic", "dependencies")
    names = of_setuptools.texts("file") or of_hatch.texts("files") or of_hatch.texts("filename")
    where = document.at("project", "dynamic")
    if not names:
        hint = "import the file that lists them, such as setup.py or requirements.txt"
        raise InputError("its dependencies are known only to its build backend", where=where, hint=hint)
    reader = RequirementsReader(imported, file.root)
    for name in names:
        reader.read_included(name, where, file.path.parent, imported.pip)


class _Sources:
    """uv's [tool.uv.sources]. Without them, a name could fetch a stranger's package from PyPI."""

    def __init__(self, document: Table, root: Path, imported: ImportedRequirements) -> None:
        self._document, self._root, self._imported = document, root, imported
        self._table = document.table("tool", "uv", "sources")
        self._keys = {normalise(key): key for key in self._table.values}
        self._indexes = index_addresses(document.table("tool", "uv"), "index")

    def applied_to(self, requirements: list[UserRequirement]) -> list[UserRequirement]:
        applied = []
        for requirement in requirements:
            key = self._keys.get(requirement.name)
            lines = [self._line(requirement, source) for source in self._table.tables(key)] if key else []
            redirected = [self._table.parse(key, parse_pip, line) for line in lines if line and key]
            applied += redirected or [requirement]
        return [counted_from_root(each, self._document.path.parent, self._root) for each in applied]

    def _line(self, requirement: UserRequirement, source: Table) -> str:
        """Return the requirement as it is with this source; empty if the source is only another index."""
        extras = sorted(requirement.extras)
        if source.values.get("workspace"):
            return path_line(self._member(requirement.name, source), extras, editable=True)
        if path := source.text("path"):
            return path_line(path, extras, editable=bool(source.values.get("editable")))
        url = source.text("url")
        if repository := source.text("git"):
            revision = source.text("rev") or source.text("tag") or source.text("branch")
            url = git_url(repository, revision, source.text("subdirectory"))
        if not url:
            self._imported.leave_out_source(requirement.name, self._indexes.get(source.text("index"), ""))
            return ""
        return requirement_line(requirement.name, extras, url=url, markers=[requirement.marker, source.text("marker")])

    def _member(self, name: str, source: Table) -> str:
        """Return the folder of the workspace's member of this name."""
        folder = self._document.path.parent
        for pattern in self._document.table("tool", "uv", "workspace").texts("members"):
            for member in sorted(glob.glob(pattern, root_dir=folder)):
                path = folder / member / FILE_NAME
                project = Table.of_toml(path, read_text(path) if os.path.isfile(path) else "").table("project")
                if normalise(project.text("name")) == name:
                    return Path(member).as_posix()
        hint = "import the pyproject.toml at the top of the workspace"
        raise InputError(f"{name} is not among the workspace's members", where=source.at(), hint=hint)
