"""Choose the reader for a dependency file."""

from pathlib import Path

from envbuilder.project.importers.environment_yml import is_environment_yml, read_environment_yml
from envbuilder.project.importers.imported import ImportedRequirements
from envbuilder.project.importers.requirements_txt import read_requirements_txt


def read_dependency_file(path: Path, text: str, root: Path) -> ImportedRequirements:
    """Read an environment.yml or a requirements.txt. Local paths come back relative to `root`."""
    if is_environment_yml(path, text):
        return read_environment_yml(path, text, root)
    return read_requirements_txt(path, text, root)
