"""The definitions from which Docker and Apptainer build an image of a Linux lock, out of its exported files."""

from collections.abc import Sequence

from envbuilder.locking.export import EXPLICIT_NAME, HASHED_NAME, git_requirements
from envbuilder.locking.lockfile import Lock
from envbuilder.locking.packages import LockedPackage, managed_by
from envbuilder.system.templates import render

CUDA_SCRIPT = "link-cuda.sh"
VARIABLES_SCRIPT = "variables.sh"
# The platforms that have containers, with Docker's name for each one's processor.
ARCHITECTURES = {"linux-64": "amd64", "linux-aarch64": "arm64"}
_BASE_IMAGE = "mambaorg/micromamba:2-debian12-slim"


def container_files(name: str, lock: Lock, packages: Sequence[LockedPackage], scripts: Sequence[str]) -> dict[str, str]:
    """Return the bodies of both definitions. `scripts` names those that are exported beside them."""
    values = {
        "name": name,
        "stack": lock.stack,
        "base": _BASE_IMAGE,
        "architecture": ARCHITECTURES[lock.platform],
        "debian_packages": _build_tools(packages),
        "copied": [EXPLICIT_NAME, HASHED_NAME, *scripts],
        "git_lines": git_requirements(packages),
        "local_names": [package.name for package in lock.facts.local],
        "has_cuda": CUDA_SCRIPT in scripts,
        "has_variables": VARIABLES_SCRIPT in scripts,
    }
    return {file: render(file, **values) for file in ("Dockerfile", "apptainer.def")}


def _build_tools(packages: Sequence[LockedPackage]) -> list[str]:
    """Return the Debian packages that pip needs for what is not a wheel."""
    sources = [package for package in managed_by("pip", packages) if not package.is_wheel]
    if any(package.is_git for package in sources):
        return ["build-essential", "git"]
    return ["build-essential"] if sources else []
