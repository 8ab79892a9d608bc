"""Choose the wheels of PyTorch that the catalogue covers. Of each minor, only the last patch is downloaded."""

import itertools
from collections.abc import Iterable, Iterator

from envbuilder.catalog.harvest import (
    RegistryFile,
    describe_wheel,
    first_day,
    last_wheel,
    list_wheels,
    no_such_release,
    pythons_served_by,
    scan_once,
)
from envbuilder.catalog.scans import ReleaseRow
from envbuilder.cuda.toolkit_wheel import ToolkitWheels
from envbuilder.frameworks.torch import names
from envbuilder.frameworks.torch.scanning import BUILD_SETTINGS, scan_torch, torch_row, with_build_settings
from envbuilder.model.kinds import Platform
from envbuilder.model.specifiers import satisfies
from envbuilder.model.versions import Numbers, numbers
from envbuilder.registry.settings import Settings
from envbuilder.system.progress import Progress

# PyPI's earlier wheels for ARM, and all its wheels for Windows, are for the CPU only.
OLDEST_SCANNED: dict[Platform, Numbers] = {"linux-64": (1, 7), "linux-aarch64": (2, 11)}

_Release = list[RegistryFile]  # its wheels for one platform


def release_rows(
    known: Iterable[ReleaseRow], specifier: str, settings: Settings, progress: Progress
) -> list[ReleaseRow]:
    """Return a row for each release of the minors that have one in `specifier`. What is known is not read again."""
    minors = [minor for platform in OLDEST_SCANNED for minor in _minors(platform, settings)]
    wanted = [minor for minor in minors if any(satisfies(wheels[0].version, specifier) for wheels in minor)]
    if specifier and not wanted:
        raise no_such_release(names.TITLE, specifier, (minor[0][0].version for minor in minors))
    reader = _Reader(known, settings, progress)
    return [row for minor in wanted for row in reader.rows_of(minor)]


def _minors(platform: Platform, settings: Settings) -> Iterator[list[_Release]]:
    """Yield the releases of each minor, the newest first."""
    releases = reversed(list_wheels(names.PACKAGE, platform, settings).values())
    for minor, patches in itertools.groupby(releases, key=lambda wheels: numbers(wheels[0].version)[:2]):
        if minor >= OLDEST_SCANNED[platform]:
            yield list(patches)


class _Reader:
    def __init__(self, known: Iterable[ReleaseRow], settings: Settings, progress: Progress) -> None:
        self._known = {row["sha256"]: row for row in known}
        self._settings = settings
        self._progress = progress
        self._toolkits = ToolkitWheels(settings, progress)

    def rows_of(self, minor: list[_Release]) -> list[ReleaseRow]:
        """Return the rows of a minor's CUDA builds. A patch inherits the code of a later one for the same CUDA."""
        scanned: dict[str, ReleaseRow] = {}
        rows: list[ReleaseRow] = []
        for wheels in minor:
            row = self._described(wheels)
            if not row["cuda"]:
                continue
            if later := scanned.get(row["cuda"]):
                if not row["code"]:
                    row = {**row, "code": later["code"], "inherits": later["version"]}
            else:
                if not row["code"] or row["inherits"]:
                    row = self._scanned(wheels)
                scanned[row["cuda"]] = row
            rows.append({**row, "date": first_day(wheels) or row["date"]})
        return rows

    def _described(self, wheels: _Release) -> ReleaseRow:
        """Return a release's known row, or else one without its code."""
        wheel, pythons = last_wheel(wheels), pythons_served_by(wheels)
        if known := self._known.get(wheel.artifact.digest):
            return {**known, "pythons": pythons}
        found = describe_wheel(wheel, self._settings, self._progress, BUILD_SETTINGS)
        return torch_row(with_build_settings(found), pythons, self._toolkits)

    def _scanned(self, wheels: _Release) -> ReleaseRow:
        found = scan_once(last_wheel(wheels), scan_torch, self._settings, self._progress)
        return torch_row(found, pythons_served_by(wheels), self._toolkits)
