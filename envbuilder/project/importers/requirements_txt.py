"""Read pip's requirements files. pip has no API for that."""

import os
import re
from pathlib import Path

from envbuilder.model.errors import InputError
from envbuilder.model.requirements import UserRequirement, parse_named, parse_pip
from envbuilder.project.importers.imported import DependencyFile, ImportedRequirements
from envbuilder.project.importers.lines import counted_from_root
from envbuilder.system.textio import read_text, refuse_conflicts

MAX_INCLUDES = 50
_COMMENT = r"(^|\s)#.*"
_HASH_OPTION = r"\s--hash[= ]\S+"
_EDITABLE_OPTION = r"(-e|--editable)[ =]"
_OPTION_AFTER_PACKAGE = r"\s(--?[a-zA-Z][\w-]*)"
_INCLUDE = r"(?:-r|--requirement[ =]|(?P<of_constraints>-c|--constraint[ =]))\s*(?:file:)?(?P<name>.+)"
_NAMED_BY_EGG = r"(?P<url>(git\+\w+|https?)://[^#\s]+)#egg=(?P<name>[A-Za-z][\w.]*(-[A-Za-z][\w.]*)*(\[[\w,-]+\])?)"


def read_requirements_txt(file: DependencyFile) -> ImportedRequirements:
    """Read a requirements file and those that it includes."""
    imported = ImportedRequirements()
    RequirementsReader(imported, file.root).read_file(file.path, file.text, into=imported.pip)
    return imported


def without_comment(line: str) -> str:
    return re.sub(_COMMENT, "", line).strip()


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
        if include := re.fullmatch(_INCLUDE, line):
            included_into = self._imported.constraints if include["of_constraints"] else into
            self.read_included(include["name"].strip("'\""), where, folder, included_into)
        elif line.startswith("-") and not re.match(_EDITABLE_OPTION, line):
            option, value, *_ = [*re.split(r"[\s=]+", line), ""]
            self._imported.leave_out_option(option, value)
        else:
            into.append(self._parse_package(line, where, folder))

    def read_included(self, name: str, where: str, folder: Path, into: list[UserRequirement]) -> None:
        """Read the requirements file that another file names."""
        self._include_count += 1
        if self._include_count > MAX_INCLUDES:
            raise InputError(f"more than {MAX_INCLUDES} included files; does one include itself?", where=where)
        if "://" in name:
            raise InputError(f"{name} is included by its address", where=where, hint="save it, and include that file")
        path = folder / name
        if not os.path.isfile(path):
            raise InputError(f"the included file {name!r} does not exist", where=where)
        self._imported.included.append(path)
        self.read_file(path, read_text(path), into)

    def _parse_package(self, line: str, where: str, folder: Path) -> UserRequirement:
        line, *options_and_values = re.split(_OPTION_AFTER_PACKAGE, line)
        for option, value in zip(options_and_values[::2], options_and_values[1::2], strict=True):
            self._imported.leave_out_option(option, value)
        _, _, address = line.partition("@")
        if address.lstrip().startswith("file://"):  # `pip freeze` in a conda environment names the build folder
            return parse_named(line.strip(), where)
        requirement = parse_pip(line, where)
        if not requirement.name and (egg := re.fullmatch(_NAMED_BY_EGG, requirement.url)):
            return parse_pip(f"{egg['name']} @ {egg['url']}", where)
        return counted_from_root(requirement, folder, self._root)
