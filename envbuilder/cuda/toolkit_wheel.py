"""Read from NVIDIA's cuda-toolkit wheel which versions of its parts make up each release of CUDA."""

import re
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.version import Version

from envbuilder.catalog.harvest import RegistryFile, describe_wheel, last_wheel, list_wheels
from envbuilder.catalog.requirements import asked_on, parse_all
from envbuilder.cuda.packages import WHEEL_CUBLAS, WHEEL_TOOLKIT
from envbuilder.model.errors import UnresolvableError
from envbuilder.model.kinds import Platform
from envbuilder.model.specifiers import pinned_series
from envbuilder.model.versions import Numbers, numbers
from envbuilder.registry.settings import Settings
from envbuilder.system.progress import Progress

_ANY_PYTHON = ["3.12"]  # its markers name only platforms
_CUBLAS_EXTRA = "cublas"
# cuda-toolkit starts at 11.8. torch 1.13 and 2.0, which are built with 11.7, pin this cuBLAS.
_EARLIER_CUBLAS: dict[Numbers, Numbers] = {(11, 10, 3, 66): (11, 7)}


class ToolkitWheels:
    """The releases of cuda-toolkit on the index. Each is read on first use."""

    def __init__(self, settings: Settings, progress: Progress) -> None:
        self._settings = settings
        self._progress = progress
        self._wheels: dict[Version, list[RegistryFile]] | None = None
        self._requirements: dict[Version, tuple[str, ...]] = {}

    def expanded(self, requirements: Iterable[str], platform: Platform) -> list[str]:
        """Return the requirements, and the pins that the extras of cuda-toolkit among them stand for."""
        found = list(requirements)
        for requirement in parse_all(found):
            if requirement.name == WHEEL_TOOLKIT:
                version = self._newest_meeting(requirement)
                found += [pin for extra in requirement.extras for pin in self._pins(version, extra, platform)]
        return found

    def cuda_by_cublas(self) -> dict[Numbers, Numbers]:
        """Return the first CUDA that each version of cuBLAS came with."""
        found = dict(_EARLIER_CUBLAS)
        for version in self._releases():
            for pin in parse_all(self._pins(version, _CUBLAS_EXTRA, "linux-64")):
                if re.fullmatch(WHEEL_CUBLAS, pin.name) and (cublas := pinned_series(str(pin.specifier))):
                    found.setdefault(numbers(cublas), version.release[:2])
        return found

    def _releases(self) -> dict[Version, list[RegistryFile]]:
        if self._wheels is None:
            self._wheels = list_wheels(WHEEL_TOOLKIT, "linux-64", self._settings, is_pure=True)
        return self._wheels

    def _newest_meeting(self, requirement: Requirement) -> Version:
        allowed = [version for version in self._releases() if version in requirement.specifier]
        if not allowed:
            problem = f"the index has no {WHEEL_TOOLKIT}{requirement.specifier}, which says what CUDA's wheels must be"
            raise UnresolvableError(problem, hint="check the index in pip.conf and uv.toml")
        return allowed[-1]

    def _pins(self, version: Version, extra: str, platform: Platform) -> list[str]:
        if version not in self._requirements:
            wheel = last_wheel(self._releases()[version])
            self._requirements[version] = describe_wheel(wheel, self._settings, self._progress).requires
        # It writes ==13.1.0.3.*, though no version has a fifth part.
        return [pin.removesuffix(".*") for pin in asked_on(self._requirements[version], platform, _ANY_PYTHON, extra)]
