"""The machine that envbuilder itself runs on."""

import os
import sys

from envbuilder.machine import probe
from envbuilder.model.kinds import Platform, platform_of_system


def host_platform() -> Platform:
    """Return the platform whose packages can be installed here."""
    if sys.platform == "win32":
        return "win-64"
    return platform_of_system("macos" if sys.platform == "darwin" else "linux", os.uname().machine)


def is_wsl() -> bool:
    """Return whether this is Linux on Windows's driver."""
    return sys.platform == "linux" and "microsoft" in probe.read_kernel_release().lower()
