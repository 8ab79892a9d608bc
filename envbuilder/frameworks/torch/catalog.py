"""Load PyTorch's section of the catalogue."""

from pathlib import Path

from envbuilder.catalog.model import Section
from envbuilder.catalog.scans import Scans
from envbuilder.catalog.sections import read_section
from envbuilder.frameworks.torch import names
from envbuilder.frameworks.torch.variants import documented_builds

DATA = Path(__file__).parent / "data"


def load_section(own: Scans) -> Section:
    """Return PyTorch's section, with the user's `own` scans on top of the packaged ones."""
    return read_section(names.FRAMEWORK, DATA, own, documented_builds)
