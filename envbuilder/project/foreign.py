"""Read an environment.yml or a requirements.txt that someone else wrote."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from envbuilder.model.errors import InputError, did_you_mean
from envbuilder.model.requirements import (
    UserRequirement,
    narrowed,
    parse_conda,
    parse_named,
    parse_pip,
    with_wheel_version,
)
from envbuilder.project.manifest import check_variable
from envbuilder.system.textio import locate, parse_yaml, read_text, refuse_conflicts

MAX_INCLUDES = 50
_YAML_KEYS = ("name", "channels", "dependencies", "variables", "prefix", "platforms", "category", "pip-repositories")


@dataclass
class ImportedRequirements:
    pip: list[UserRequirement] = field(default_factory=list)
    conda: list[UserRequirement] = field(default_factory=list)
    constraints: list[UserRequirement] = field(
        default_factory=list
    )  # from -c files: they limit versions, and install nothing
    channels: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)  # lines that say how to install, not what
    files_read: int = 0

    def constrained_pip(self) -> list[UserRequirement]:
        """The pip requirements, each with all that its repeats and the constraints ask of it."""
        merged: dict[tuple[str, str], UserRequirement] = {}

        def add(requirement: UserRequirement) -> None:
            key = (requirement.name or requirement.text, requirement.marker)
            earlier = merged.setdefault(key, requirement)
            if earlier != requirement and requirement.url:
                merged[key] = requirement
            elif earlier != requirement and not earlier.url:
                with_all_extras = earlier._replace(extras=earlier.extras | requirement.extras)
                merged[key] = narrowed(with_all_extras, requirement.specifier)

        for requirement in self.pip:
            if requirement.url.startswith("file:"):  # another machine's build folder; only its version is of use
                requirement = narrowed(with_wheel_version(requirement))
            add(requirement)
            for constraint in self.constraints:
                if constraint.name == requirement.name and not requirement.url:
                    add(narrowed(requirement, constraint.specifier, constraint.marker))
        return list(merged.values())


def read_foreign(path: Path, text: str, root: Path) -> ImportedRequirements:
    """Local paths come back relative to `root`."""
    found = ImportedRequirements()
    if path.suffix.lower() in (".yml", ".yaml") or re.search(r"(?mi)^dependencies *:", text):
        _read_environment(path, text, root, found)
    else:
        _read_requirements(path, text, root, found, found.pip)
    return found


def _read_environment(path: Path, text: str, root: Path, found: ImportedRequirements) -> None:
    def at(*words: str) -> str:
        return locate(text, str(path), *words)

    def listed(value: object, key: str) -> list[object]:
        if value and not isinstance(value, list):
            raise InputError(f"`{key}` must be a list", where=at(key))
        return value if isinstance(value, list) else []

    document = parse_yaml(text, str(path))
    if not isinstance(document, dict):
        raise InputError("not an environment file: it has no `dependencies:`", where=f"{path}:1")
    document = {key.lower(): value for key, value in document.items()}
    for key in document:
        if key not in _YAML_KEYS and not key.startswith(("x-", ".")):
            hint = did_you_mean(key, _YAML_KEYS, "the keys are name, channels, dependencies and variables")
            raise InputError(f"unknown key {key!r}", where=at(key), hint=hint)
    found.channels = [str(channel) for channel in listed(document.get("channels"), "channels")]
    for entry in listed(document.get("dependencies"), "dependencies"):
        if isinstance(entry, dict) and [key.lower() for key in entry] == ["pip"]:
            for line in map(str, listed(next(iter(entry.values())), "pip")):
                _read_line(line, at("dependencies", line[:100]), path, root, found, found.pip)
        else:
            word = next(iter(entry), "") if isinstance(entry, dict) else str(entry)
            found.conda.append(parse_conda(str(entry), at("dependencies", word[:100])))
    variables = document.get("variables") or {}
    if not isinstance(variables, dict) or not all(isinstance(value, str) for value in variables.values()):
        raise InputError("`variables` must be NAME: value pairs", where=at("variables"))
    found.variables = {name: check_variable(name, value, at("variables", name)) for name, value in variables.items()}


def _read_requirements(
    path: Path, text: str, root: Path, found: ImportedRequirements, into: list[UserRequirement]
) -> None:
    refuse_conflicts(text, str(path))
    pending = ""
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", line).rstrip()
        if line.endswith("\\"):
            pending += line[:-1]
        else:
            _read_line(pending + line, f"{path}:{number}", path, root, found, into)
            pending = ""


def _read_line(
    line: str, where: str, path: Path, root: Path, found: ImportedRequirements, into: list[UserRequirement]
) -> None:
    """Read one line in pip's file format. A package goes `into` the requirements or the constraints."""
    line = re.sub(r"\s--hash[= ]\S+", "", line).strip()
    if include := re.fullmatch(r"(-r|-c|--requirement[ =]|--constraint[ =])\s*(?:file:)?(.+)", line):
        found.files_read += 1
        if found.files_read > MAX_INCLUDES:
            raise InputError(f"more than {MAX_INCLUDES} included files; does one include itself?", where=where)
        option, name = include[1], include[2].strip("'\"")
        if "://" in name:
            raise InputError(f"{name} is included by its address", where=where, hint="save it, and include that file")
        included = path.parent / name
        if not os.path.isfile(included):
            raise InputError(f"the included file {name!r} does not exist", where=where)
        is_constraint = option.lstrip("-").startswith("c")
        _read_requirements(
            included, read_text(included), root, found, found.constraints if is_constraint else found.pip
        )
    elif line.startswith("-") and not re.match(r"(-e|--editable)[ =]", line):
        found.skipped.append(line.split()[0].partition("=")[0])
    elif line.partition("@")[2].lstrip().startswith("file://"):
        into.append(parse_named(line, where))  # `pip freeze` in a conda environment names the build folder
    elif line:
        extra = parse_pip(line, where)
        if extra.path:
            moved = Path(os.path.relpath(path.parent / extra.path, root)).as_posix()
            head, _, tail = extra.text.partition(extra.path)
            extra = parse_pip(head + (moved if moved.startswith(".") else f"./{moved}") + tail, where)
        into.append(extra)
