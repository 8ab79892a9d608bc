"""Read conda's environment files."""

import functools
import re
from pathlib import Path

from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError, did_you_mean
from envbuilder.model.requirements import parse_conda
from envbuilder.project.importers.imported import ImportedRequirements
from envbuilder.project.importers.requirements_txt import RequirementsReader
from envbuilder.project.locating import LONGEST_SEARCHED, Locator
from envbuilder.project.manifest import check_variable
from envbuilder.system.textio import locate, parse_yaml

_KEYS = ("name", "channels", "dependencies", "variables", "prefix", "platforms", "category", "pip-repositories")
_PRIVATE_KEY_STARTS = ("x-", ".")  # by custom, such keys hold anchors and other tools' settings


def is_environment_yml(path: Path, text: str) -> bool:
    """Return whether a file is an environment file, by its name or by a `dependencies:` line."""
    return path.suffix.lower() in (".yml", ".yaml") or re.search(r"(?mi)^dependencies *:", text) is not None


def read_environment_yml(path: Path, text: str, root: Path) -> ImportedRequirements:
    """Read an environment file, with the files that its pip part includes. Paths come back relative to `root`."""
    at = functools.partial(locate, text, str(path))
    document = _parse(path, text, at)
    imported = ImportedRequirements()
    imported.channels = [str(channel) for channel in _as_list(document.get("channels"), "channels", at)]

    pip_reader = RequirementsReader(imported, root)
    for dependency in _as_list(document.get("dependencies"), "dependencies", at):
        if isinstance(dependency, dict) and [key.lower() for key in dependency] == ["pip"]:
            [pip_lines] = dependency.values()
            for line in map(str, _as_list(pip_lines, "pip", at)):
                pip_reader.read_line(line, at("dependencies", line[:LONGEST_SEARCHED]), path.parent, imported.pip)
        else:
            where = at("dependencies", _start_in_file(dependency))
            imported.conda.append(parse_conda(str(dependency), where))

    imported.variables = _variables(document.get("variables") or {}, at)
    return imported


def _parse(path: Path, text: str, at: Locator) -> Json:
    """Return the document with its keys in lower case. An unknown key is an error."""
    document = parse_yaml(text, str(path))
    if not isinstance(document, dict):
        raise InputError("not an environment file: it has no `dependencies:`", where=f"{path}:1")
    document = {key.lower(): value for key, value in document.items()}
    for key in document:
        if key not in _KEYS and not key.startswith(_PRIVATE_KEY_STARTS):
            hint = did_you_mean(key, _KEYS, "the keys are name, channels, dependencies and variables")
            raise InputError(f"unknown key {key!r}", where=at(key), hint=hint)
    return document


def _as_list(value: object, key: str, at: Locator) -> list[object]:
    """Return the value of a key that must be a list or empty."""
    if isinstance(value, list):
        return value
    if value:
        raise InputError(f"`{key}` must be a list", where=at(key))
    return []


def _start_in_file(dependency: object) -> str:
    """Return the text by which to find a dependency's line. A table, which is a mistake, is found by its first key."""
    start = next(iter(dependency), "") if isinstance(dependency, dict) else str(dependency)
    return start[:LONGEST_SEARCHED]


def _variables(table: object, at: Locator) -> dict[str, str]:
    if not isinstance(table, dict) or not all(isinstance(value, str) for value in table.values()):
        raise InputError("`variables` must be NAME: value pairs", where=at("variables"))
    return {name: check_variable(name, value, at("variables", name)) for name, value in table.items()}
