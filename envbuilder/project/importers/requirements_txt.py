"""Read pip's requirements files. pip has no API for that."""

import os
import re
from pathlib import Path

from envbuilder.model.errors import InputError
from envbuilder.model.requirements import UserRequirement, parse_named, parse_pip
from envbuilder.project.changes import as_local_path
from envbuilder.project.importers.imported import ImportedRequirements
from envbuilder.system.textio import read_text, refuse_conflicts

MAX_INCLUDES = 50
_COMMENT = r"(^|\s)#.*"
_HASH_OPTION = r"\s--hash[= ]\S+"
_EDITABLE_OPTION = r"(-e|--editable)[ =]"
_INCLUDE = r"(?:-r|--requirement[ =]|(?P<of_constraints>-c|--constraint[ =]))\s*(?:file:)?(?P<name>.+)"


def read_requirements_txt(path: Path, text: str, root: Path) -> ImportedRequirements:
    """Read a requirements file and those that it includes. Local paths come back relative to `root`."""
    imported = ImportedRequirements()
    RequirementsReader(imported, root).read_file(path, text, into=imported.pip)
    return imported


class RequirementsReader:
    """A reader that adds lines in pip's format to `imported`. Each package goes `into` one of its lists."""

    def __init__(self, imported: ImportedRequirements, root: Path) -> None:
        self._imported = imported
        self._root = root
        self._include_count = 0

    def read_file(self, path: Path, text: str, into: list[UserRequirement]) -> None:
        """Read every line, without its comment. One that ends in a backslash goes on in the next."""
        refuse_conflicts(text, str(path))
        lines = [*text.split("\n"), ""]  # the empty one ends a last line that has a backslash
        continued = ""
        for number, line in enumerate(lines, start=1):
            line = re.sub(_COMMENT, "", line).rstrip()
            if line.endswith("\\"):
                continued += line.removesuffix("\\")
            else:
                self.read_line(continued + line, f"{path}:{number}", path.parent, into)
                continued = ""

    def read_line(self, line: str, where: str, folder: Path, into: list[UserRequirement]) -> None:
        """Read one line, whose paths count from `folder`."""
        line = re.sub(_HASH_OPTION, "", line).strip()
        if not line:
            return
        _, _, address = line.partition("@")
        if include := re.fullmatch(_INCLUDE, line):
            included_into = self._imported.constraints if include["of_constraints"] else self._imported.pip
            self._read_included(include["name"].strip("'\""), where, folder, included_into)
        elif line.startswith("-") and not re.match(_EDITABLE_OPTION, line):
            option, _, _ = line.split()[0].partition("=")
            self._imported.skipped_options.append(option)
        elif address.lstrip().startswith("file://"):  # `pip freeze` in a conda environment names the build folder
            into.append(parse_named(line, where))
        else:
            into.append(self._counted_from_root(parse_pip(line, where), where, folder))

    def _read_included(self, name: str, where: str, folder: Path, into: list[UserRequirement]) -> None:
        self._include_count += 1
        if self._include_count > MAX_INCLUDES:
            raise InputError(f"more than {MAX_INCLUDES} included files; does one include itself?", where=where)
        if "://" in name:
            raise InputError(f"{name} is included by its address", where=where, hint="save it, and include that file")
        path = folder / name
        if not os.path.isfile(path):
            raise InputError(f"the included file {name!r} does not exist", where=where)
        self.read_file(path, read_text(path), into)

    def _counted_from_root(self, requirement: UserRequirement, where: str, folder: Path) -> UserRequirement:
        """Return the requirement with its path, if it has one, counting from the root in place of `folder`."""
        if not requirement.path:
            return requirement
        path = as_local_path(folder / requirement.path, self._root)
        return parse_pip(requirement.text.replace(requirement.path, path, 1), where)
