"""The closed sets of words that classify machines and packages. Files and JSON spell them just so."""

from typing import Literal

System = Literal["linux", "windows", "wsl", "macos"]
# conda's name for a system and a processor. GPU builds exist only for these two.
Platform = Literal["linux-64", "win-64"]
# Who compiled a build: its makers, for PyPI, or conda-forge.
Source = Literal["pypi", "conda"]
# The tool that installs a package.
Manager = Literal["conda", "pip"]
# The tool that finds the packages of a lock.
Solver = Literal["rattler", "conda-lock"]
# The CUDA libraries whose GPU code is scanned.
LibraryKind = Literal["cudnn", "cublas"]

SYSTEMS: tuple[System, ...] = ("linux", "windows", "wsl", "macos")
PLATFORMS: tuple[Platform, ...] = ("linux-64", "win-64")
MANAGERS: tuple[Manager, ...] = ("conda", "pip")


def system_of_platform(platform: Platform) -> System:
    """Return the system that a platform's packages run on."""
    return "windows" if platform == "win-64" else "linux"
