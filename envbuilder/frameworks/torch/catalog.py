"""Load PyTorch's section of the catalogue."""

from pathlib import Path

from envbuilder.catalog.model import Build, Section
from envbuilder.catalog.scans import Scans
from envbuilder.catalog.sections import read_section
from envbuilder.frameworks.torch import names, variants

DATA = Path(__file__).parent / "data"


def load_section(own: Scans) -> Section:
    """Return PyTorch's section, with the user's `own` scans on top of the packaged ones."""
    return read_section(names.FRAMEWORK, DATA, own, _documented)


def _documented(scanned: list[Build]) -> list[Build]:
    """Return the builds of PyTorch's own index. Naming the function any earlier would load its deferred module."""
    return variants.documented_builds(scanned)
