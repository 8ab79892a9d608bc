"""Read what `conda list` prints: its table, its `--export` and its `--explicit`."""

import re

from envbuilder.model.errors import InputError
from envbuilder.model.requirements import UserRequirement, parse_conda, parse_pip
from envbuilder.project.importers.environment_yml import parse_match_spec
from envbuilder.project.importers.imported import DependencyFile, ImportedRequirements
from envbuilder.project.importers.requirements_txt import RequirementsReader, without_comment
from envbuilder.system.textio import refuse_conflicts

_EXPLICIT = "@EXPLICIT"
_HEADER = rf"(?m)^({_EXPLICIT}|# packages in environment at|# This file may be used to create an environment)"
# Lines that pip would not take: NAME=VERSION=BUILD or NAME=VERSION, and NAME VERSION BUILD CHANNEL.
_EXPORTED = r"(?P<name>\w[\w.-]*)=(?P<version>\w[\w.+!*]*)(=(?P<build>[\w.+*]+))?"
_ROW = r"(?P<name>\w[\w.-]*)[ \t]+(?P<version>\d[\w.+!]*)[ \t]+(?P<build>[\w.+]+|<pip>)([ \t]+(?P<channel>\S+))?"
# The end of a package's address: /NAME-VERSION-BUILD.conda.
_FILE = r"(.*/)?(?P<name>[^/\s]+)-(?P<version>[^-/\s]+)-(?P<build>[^-/\s]+)\.(conda|tar\.bz2)(#\S*)?"
_BUILDS_BY_PIP = ("pypi_0", "<pip>", "dev_0")


def is_conda_list(text: str) -> bool:
    """Return whether the text has one of conda's headings, or else conda's form in most of its lines."""
    if re.search(_HEADER, text):
        return True
    lines = [line for line in map(without_comment, text.split("\n")) if line]
    count = sum(1 for line in lines if re.fullmatch(_EXPORTED, line) or re.fullmatch(_ROW, line))
    return count * 2 > len(lines)


def read_conda_list(file: DependencyFile) -> ImportedRequirements:
    """Read a list of conda's packages. People add lines in pip's form to these, which are taken as pip's."""
    refuse_conflicts(file.text, str(file.path))
    imported = ImportedRequirements(is_dump=re.search(_HEADER, file.text) is not None)
    pip_reader = RequirementsReader(imported, file.root)
    is_explicit = False
    for number, line in enumerate(map(without_comment, file.text.split("\n")), start=1):
        where = f"{file.path}:{number}"
        if line == _EXPLICIT:
            is_explicit = True
        elif line and is_explicit:
            add_conda_package(imported, package_at(line, where), origin=line)
        elif listed := re.fullmatch(_EXPORTED, line) or re.fullmatch(_ROW, line):
            if listed["build"] in _BUILDS_BY_PIP:
                imported.pip.append(parse_pip(f"{listed['name']}=={listed['version']}", where))
            else:
                add_conda_package(imported, _package(listed, where), origin=listed.groupdict().get("channel") or "")
        elif "::" in line:
            imported.conda.append(parse_match_spec(line, where))
        else:
            pip_reader.read_line(line, where, file.path.parent, imported.pip)
    return imported


def add_conda_package(imported: ImportedRequirements, package: UserRequirement, origin: str) -> None:
    """Add a listed package, with the channel or the address that the list gives for it."""
    imported.conda.append(package)
    imported.origins[package.name] = origin


def package_at(address: str, where: str = "") -> UserRequirement:
    """Return the conda package whose file has this address."""
    found = re.fullmatch(_FILE, address.replace("%21", "!").replace("%2B", "+"))
    if not found:
        raise InputError("expected the address of a conda package", where=where)
    return _package(found, where)


def _package(found: re.Match[str], where: str) -> UserRequirement:
    return parse_conda("=".join(filter(None, found.group("name", "version", "build"))), where)
