"""Where a project keeps its locks."""

from pathlib import Path

LOCKS_FOLDER = "locks"
LOCK_NAME = "conda-lock.yml"
ENVIRONMENT_NAME = "environment.yml"


def locks_folder(root: Path, name: str) -> Path:
    """Return the folder of one environment's locks."""
    return root / LOCKS_FOLDER / name
