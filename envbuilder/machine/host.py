"""The machine that envbuilder itself runs on."""

import sys

from envbuilder.model.kinds import Platform


def host_platform() -> Platform:
    """Return the platform whose packages can be installed here."""
    return "win-64" if sys.platform == "win32" else "linux-64"
