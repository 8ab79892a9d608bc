"""Find the framework and the Python that a line such as `-e .` asks for through that package's own file."""

import os
import re
from pathlib import Path

from envbuilder.frameworks.in_projects import framework_named_by, lines_naming
from envbuilder.model.errors import InputError
from envbuilder.model.requirements import UserRequirement, as_local_path
from envbuilder.model.specifiers import both, normalise, overlap
from envbuilder.project.importers import reasons
from envbuilder.project.importers.extras import take_extra_with_framework
from envbuilder.project.importers.imported import DependencyFile, ImportedRequirements
from envbuilder.project.importers.pyproject import read_pyproject
from envbuilder.project.importers.setup_cfg import read_setup_cfg
from envbuilder.project.importers.setup_py import read_setup_py
from envbuilder.system.textio import read_text

# The files in which a package states what it needs, in the order in which they count.
PACKAGE_READERS = {"pyproject.toml": read_pyproject, "setup.py": read_setup_py, "setup.cfg": read_setup_cfg}


def take_stack_of_local_packages(imported: ImportedRequirements, file: DependencyFile) -> None:
    """Add the framework and the Python of each local package. Its other requirements come when it is installed."""
    for line in [each for each in imported.pip if each.path]:
        for name, read in PACKAGE_READERS.items():
            path = file.root / line.path / name
            if not os.path.isfile(path):
                continue
            try:
                package = read(file._replace(path=path, text=read_text(path)))
            except InputError:
                imported.changes.add(reasons.PACKAGE_UNREAD, as_local_path(path, file.root))
                continue
            _take_extras(package, line)
            take_extra_with_framework(package, file.platform)
            _take_stack(package, path, file.root, imported)
            if package.pip:
                break


def _take_extras(package: ImportedRequirements, line: UserRequirement) -> None:
    """Add to a package's requirements the extras that a line such as `.[gpu]` asks for."""
    _, _, in_brackets = line.text.partition(line.path)
    asked_for = set(map(normalise, re.findall(r"[\w-]+", in_brackets)))
    for name, group in package.optional.items():
        if normalise(name) in asked_for:
            package.pip += group


def _take_stack(package: ImportedRequirements, path: Path, root: Path, imported: ImportedRequirements) -> None:
    """Add a package's frameworks and Python, where they do not contradict those of the importing file."""
    own_lines = [*imported.pip, *imported.conda]
    taken = []
    for line in package.constrained_pip():
        framework = framework_named_by(line)
        if not framework:
            imported.indirect.append(line)
        elif all(overlap(line.specifier, each.specifier) for each in lines_naming(framework, own_lines)):
            imported.pip.append(line)
            taken.append(line.text)
        else:
            imported.changes.add(reasons.CONTRADICTED, line.text)
    if package.python and overlap(package.python, imported.pythons()):
        imported.python = both(imported.python, package.python)
        taken.append(f"python{package.python}")
    for text in taken:
        imported.changes.add(reasons.FROM_PACKAGE, f"{text} in {as_local_path(path, root)}")
    if taken or package.pip:
        imported.included += [path, *package.included]
