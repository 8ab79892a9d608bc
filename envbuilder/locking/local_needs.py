"""What a package in the project's own tree asks for, as far as that can be read without running it."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from envbuilder.model.errors import InputError
from envbuilder.model.specifiers import Bound
from envbuilder.project.importers.imported import DependencyFile
from envbuilder.project.importers.local_packages import PACKAGE_READERS
from envbuilder.project.stack_packages import is_stack_package
from envbuilder.system.textio import read_project_file


class LocalNeeds(NamedTuple):
    dependencies: tuple[Bound, ...] = ()  # from an index, and not of the stack
    pythons: str = ""  # a specifier


def needs_of(folder: Path) -> LocalNeeds:
    """Return what the first of a package's files that states anything does. uv learns the rest by building it."""
    for name, read in PACKAGE_READERS.items():
        path = folder / name
        if not path.is_file():
            continue
        with contextlib.suppress(InputError):
            stated = read(DependencyFile(path, read_project_file(path), folder))
            named = [each for each in stated.pip if each.name and not each.url and not is_stack_package(each.name)]
            if stated.pip or stated.python:
                return LocalNeeds(tuple(each.bound for each in named), stated.python)
    return LocalNeeds()
