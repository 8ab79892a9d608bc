"""Where an installed framework keeps its files. Each framework has its own module of this name."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from envbuilder.catalog.model import Build
from envbuilder.frameworks.jax import installed as of_jax
from envbuilder.frameworks.tensorflow import installed as of_tensorflow
from envbuilder.frameworks.torch import installed as of_torch
from envbuilder.model.kinds import Framework, Platform, System
from envbuilder.model.stack import PartialStack


class InstalledFiles(Protocol):
    """What each framework's module says of the site-packages folder that holds it."""

    FINDS_OWN_LIBRARIES: bool  # it opens the environment's CUDA by path, where the loader does not find one

    def cuda_opener(self, site: Path) -> Path | None:
        """Return the binary that opens CUDA's libraries on Linux, and whose search path therefore counts."""

    def opened_files(self, build: Build, system: System | None) -> dict[str, str]:
        """Return the file that a build with GPU code opens for each of CUDA's libraries."""

    def installed_build(self, site: Path, listed: PartialStack, platform: Platform) -> Build | None:
        """Return the build that the files amount to; None if they do not tell."""


FILES_OF: dict[Framework, InstalledFiles] = {"tensorflow": of_tensorflow, "torch": of_torch, "jax": of_jax}


def site_with(framework: Framework, sites: Iterable[Path]) -> Path | None:
    """Return the first of an environment's site-packages folders from which a framework would be imported."""
    return next((site for site in sites if (site / framework / "__init__.py").exists()), None)
