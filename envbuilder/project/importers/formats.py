"""Choose the reader for a dependency file, by its name or else by what it holds."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from envbuilder.model.errors import InputError
from envbuilder.model.kinds import Platform
from envbuilder.project.importers.conda_list import is_conda_list, read_conda_list
from envbuilder.project.importers.dockerfile import read_dockerfile
from envbuilder.project.importers.environment_yml import read_environment_yml
from envbuilder.project.importers.extras import take_extra_with_framework
from envbuilder.project.importers.imported import DependencyFile, ImportedRequirements
from envbuilder.project.importers.local_packages import take_stack_of_local_packages
from envbuilder.project.importers.pipfile import read_pipfile, read_pipfile_lock
from envbuilder.project.importers.pixi_lock import read_pixi_lock
from envbuilder.project.importers.poetry_lock import read_poetry_lock
from envbuilder.project.importers.pyproject import read_pyproject
from envbuilder.project.importers.requirements_txt import read_requirements_txt
from envbuilder.project.importers.setup_cfg import read_setup_cfg
from envbuilder.project.importers.setup_py import read_setup_py
from envbuilder.project.importers.uv_lock import read_uv_lock


class Format(NamedTuple):
    title: str
    read: Callable[[DependencyFile], ImportedRequirements]
    name: str = ""  # matches the names that only this format has
    line: str = ""  # matches the start of a line that only this format has, or none before it in the list


DOCKERFILE = Format("a Dockerfile", read_dockerfile, r"(.*[._-])?(docker|container)file([._-].*)?", r"FROM +\S")
_ENVIRONMENT_FILE = Format("a conda environment file", read_environment_yml, line=r"(?i:dependencies) *:")
_FORMATS = (
    Format("uv's lock", read_uv_lock, r"uv\.lock", r"source = \{ (registry|editable|virtual) ="),
    Format("Poetry's lock", read_poetry_lock, r"poetry\.lock", r"content-hash ="),
    Format("pixi's lock", read_pixi_lock, r"pixi\.lock", r"environments:"),
    Format("Pipenv's lock", read_pipfile_lock, r"pipfile\.lock", r' *"pipfile-spec":'),
    Format("a Pipfile", read_pipfile, r"pipfile", r"\[packages\]"),
    Format("a pyproject.toml", read_pyproject, r".*\.toml", r"\[(project|tool\.poetry)[].]"),
    Format("a setup.cfg", read_setup_cfg, r".*\.cfg", r"\[options\]"),
    Format("a setup.py", read_setup_py, r".*\.py", r"(from|import) (setuptools|distutils)"),
    DOCKERFILE,
    _ENVIRONMENT_FILE,
)
_CONDA_LIST = Format("a list of conda's packages", read_conda_list)
_REQUIREMENTS = Format("a requirements file", read_requirements_txt)


def read_dependency_file(path: Path, text: str, root: Path, platform: Platform = "linux-64") -> ImportedRequirements:
    """Read a file of any format, as it is meant for `platform`. Local paths come back relative to `root`."""
    found = _format_of(path, text)
    file = DependencyFile(path, text, root, platform)
    try:
        imported = found.read(file)
    except InputError as error:
        error.add_remark(f"read as {found.title}")
        raise
    imported.format = found.title
    if found in (_REQUIREMENTS, _ENVIRONMENT_FILE):
        take_stack_of_local_packages(imported, file)
    take_extra_with_framework(imported, platform)
    return imported


def _format_of(path: Path, text: str) -> Format:
    by_name = [each for each in _FORMATS if re.fullmatch(each.name, path.name, re.IGNORECASE)]
    if found := by_name or [each for each in _FORMATS if re.search(f"(?m)^{each.line}", text)]:
        return found[0]
    if is_conda_list(text):  # people save these under any name
        return _CONDA_LIST
    return _ENVIRONMENT_FILE if path.suffix.lower() in (".yml", ".yaml") else _REQUIREMENTS
