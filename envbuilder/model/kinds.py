"""The closed sets of words that classify machines and packages. Files and JSON spell them just so."""

from typing import Literal

System = Literal["linux", "windows", "wsl", "macos"]
# conda's name for a system and a processor.
Platform = Literal["linux-64", "win-64", "linux-aarch64", "osx-arm64"]
# Who compiled a build: its makers, for PyPI, or conda-forge.
Source = Literal["pypi", "conda"]
# The tool that installs a package.
Manager = Literal["conda", "pip"]
# The tool that finds the packages of a lock.
Solver = Literal["rattler", "conda-lock"]
# What a stack is chosen for. Each is also the name of its package on PyPI, and of its module.
Framework = Literal["tensorflow", "torch", "jax"]
# The CUDA libraries whose GPU code is scanned.
LibraryKind = Literal["cudnn", "cublas"]

SYSTEMS: tuple[System, ...] = ("linux", "windows", "wsl", "macos")
PLATFORMS: tuple[Platform, ...] = ("linux-64", "win-64")  # those for which TensorFlow has GPU builds
ALL_PLATFORMS: tuple[Platform, ...] = (*PLATFORMS, "linux-aarch64", "osx-arm64")
MANAGERS: tuple[Manager, ...] = ("conda", "pip")
# In a stack with several, an earlier one gets its newest release before a later one does.
FRAMEWORKS: tuple[Framework, ...] = ("tensorflow", "torch", "jax")
DEFAULT_FRAMEWORK: Framework = "tensorflow"
TITLES: dict[Framework, str] = {"tensorflow": "TensorFlow", "torch": "PyTorch", "jax": "JAX"}
FLAGS: dict[Framework, str] = {"tensorflow": "--tf", "torch": "--torch", "jax": "--jax"}  # these take its releases
# A variant is one of a release's builds that PyPI does not have under the plain version, such as cu126.
CPU_VARIANT = "cpu"
ANY_VARIANT = "*"


def system_of_platform(platform: Platform) -> System:
    """Return the system that a platform's packages run on."""
    if platform == "osx-arm64":
        return "macos"
    return "windows" if platform == "win-64" else "linux"


def platform_of_system(system: System | None, arch: str | None) -> Platform:
    """Return the platform whose packages run on a system and a processor. What is unknown is taken to be a Linux PC."""
    if system in ("windows", "macos"):
        return "win-64" if system == "windows" else "osx-arm64"
    return "linux-aarch64" if arch == "aarch64" else "linux-64"


def nearest_with_gpus(platform: Platform) -> Platform:
    """Return the platform with GPU builds that is most like this one, for which a project's files are read."""
    return platform if platform in PLATFORMS else "linux-64"
