"""Read Poetry's tables in pyproject.toml."""

import re
from pathlib import Path

from envbuilder.model.errors import InputError
from envbuilder.model.requirements import UserRequirement, parse_pip
from envbuilder.model.specifiers import both, normalise
from envbuilder.model.versions import Numbers, numbers, show
from envbuilder.project.importers import reasons
from envbuilder.project.importers.imported import ImportedRequirements
from envbuilder.project.importers.lines import counted_from_root, git_url, path_line, requirement_line
from envbuilder.project.importers.tables import Table, index_addresses

_CLAUSE = r"(?P<operator>\^|~=|~|[<>!=]=|[<>=]|)v?(?P<version>\d[\w.+!*-]*)"
_ALTERNATIVE = r"\|\|?"
_MAIN_GROUP = "main"


def read_poetry(poetry: Table, root: Path, imported: ImportedRequirements) -> None:
    """Add what [tool.poetry] asks for to `imported`."""
    groups = poetry.table("group")
    tables = {name: groups.table(name, "dependencies") for name in groups.values}
    main = [poetry.table("dependencies"), tables.pop(_MAIN_GROUP, None)]
    optional: list[UserRequirement] = []
    indexes = index_addresses(poetry, "source")
    for table in filter(None, main):
        for name in table.values:
            if name.lower() == "python":
                imported.python = imported.python or table.parse(name, parse_constraint)
                continue
            for entry, requirement in _read_dependency(table, name, root, imported):
                if entry.text("source").lower() not in ("", "pypi"):
                    imported.leave_out_source(name, indexes.get(entry.text("source"), ""))
                (optional if entry.values.get("optional") else imported.pip).append(requirement)

    extras = poetry.table("extras")
    for extra in extras.values:
        members = set(map(normalise, extras.texts(extra)))
        imported.optional[extra] = [requirement for requirement in optional if requirement.name in members]
    if "dev-dependencies" in poetry.values:
        tables["dev"] = poetry.table("dev-dependencies")
    for group, table in tables.items():
        read = [_read_dependency(table, name, root, ImportedRequirements()) for name in table.values]
        imported.optional[group] = [requirement for entries in read for _, requirement in entries]


def _read_dependency(
    table: Table, name: str, root: Path, imported: ImportedRequirements
) -> list[tuple[Table, UserRequirement]]:
    """Return each entry of a dependency with its requirement. There are several where Pythons or systems differ."""
    found = []
    for entry in table.entries(name, shorthand_for="version"):
        requirement = table.parse(name, parse_pip, _line(name, entry))
        found.append((entry, counted_from_root(requirement, table.path.parent, root)))
        if re.search(_ALTERNATIVE, entry.text("version")):
            imported.changes.add(reasons.WIDENED, f"{name} {entry.text('version')}")
    return found


def _line(name: str, entry: Table) -> str:
    extras = entry.texts("extras")
    if path := entry.text("path") or entry.text("file"):
        return path_line(path, extras, editable=bool(entry.values.get("develop")))
    url = entry.text("url")
    if repository := entry.text("git"):
        revision = entry.text("rev") or entry.text("tag") or entry.text("branch")
        url = git_url(repository, revision, entry.text("subdirectory"))
    platform = entry.text("platform")
    markers = [
        entry.text("markers"),
        _python_marker(entry.parse("python", parse_constraint)),
        f'sys_platform == "{platform}"' if platform else "",
    ]
    return requirement_line(name, extras, entry.parse("version", parse_constraint), url, markers)


def _python_marker(specifier: str) -> str:
    conditions = []
    for operator, version in re.findall(r"([<>=!~]+)([^,]+)", specifier):
        variable = "python_version" if re.fullmatch(r"\d+\.\d+", version) else "python_full_version"
        conditions.append(f'{variable} {operator} "{version}"')
    return " and ".join(conditions)


def parse_constraint(text: str, where: str = "") -> str:
    """Return Poetry's constraint as pip's specifier. Alternatives give the one range that spans them."""
    from packaging.specifiers import SpecifierSet

    try:
        alternatives = [_specifier(part) for part in re.split(_ALTERNATIVE, text)]
        for specifier in alternatives:
            SpecifierSet(specifier)
    except ValueError:
        raise InputError(f"{text!r} is not a version constraint", where=where) from None
    return alternatives[0] if len(alternatives) == 1 else _spanning(alternatives)


def _specifier(constraint: str) -> str:
    clauses = []
    for word in re.sub(r"(?<=[<>=^~]) +", "", constraint).replace(",", " ").split():
        if word == "*":
            continue
        clause = re.fullmatch(_CLAUSE, word)
        if not clause:
            raise ValueError(word)
        clauses.append(_clause(clause["operator"], clause["version"]))
    return both(*clauses)


def _clause(operator: str, version: str) -> str:
    if operator in ("", "=", "==", "!="):
        return ("!=" if operator == "!=" else "==") + version
    version = version.removesuffix(".*")
    release = numbers(version)
    if operator == "^":  # the first part that is not zero stays
        kept = next((index for index, part in enumerate(release) if part), len(release) - 1) + 1
        return f">={version},<{show(_next(release[:kept]))}"
    if operator == "~":
        return f">={version},<{show(_next(release[:2]))}"
    return operator + version


def _next(release: Numbers) -> Numbers:
    return (*release[:-1], release[-1] + 1)


def _spanning(alternatives: list[str]) -> str:
    """Return a range from the lowest start of the alternatives to their highest end."""
    starts = [re.search(r"(?:>=?|==|~=)([\d.]*\d)", each) for each in alternatives]
    ends = [_end_of(each) for each in alternatives]
    lowest = min((start[1] for start in starts if start), key=numbers) if all(starts) else ""
    highest = max(ends, key=lambda end: numbers(end.lstrip("<="))) if all(ends) else ""
    return both(lowest and f">={lowest}", highest)


def _end_of(specifier: str) -> str:
    """Return the clause that bounds a specifier from above; empty if none does."""
    if bound := re.search(r"<[^,]+", specifier):
        return bound[0]
    if pin := re.search(r"==([^,]+)", specifier):
        return f"<{show(_next(numbers(pin[1])))}" if pin[1].endswith(".*") else f"<={pin[1].partition('+')[0]}"
    return ""
