"""The machine that envbuilder itself runs on."""

import sys

from envbuilder.machine import probe
from envbuilder.model.kinds import Platform


def host_platform() -> Platform:
    """Return the platform whose packages can be installed here."""
    return "win-64" if sys.platform == "win32" else "linux-64"


def is_wsl() -> bool:
    """Return whether this is Linux on Windows's driver."""
    return sys.platform == "linux" and "microsoft" in probe.read_kernel_release().lower()
