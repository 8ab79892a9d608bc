"""Choose the releases of JAX that the catalogue covers, and scan both wheels of each one's plugin."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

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
from envbuilder.catalog.scanner import Scan
from envbuilder.catalog.scans import ReleaseRow
from envbuilder.frameworks.jax import names
from envbuilder.frameworks.jax.scanning import jax_row, scan_jax
from envbuilder.model.kinds import Platform
from envbuilder.model.specifiers import satisfies
from envbuilder.model.versions import Numbers, numbers
from envbuilder.registry.settings import Settings
from envbuilder.system.progress import Progress

# Earlier releases for ARM ask for cuDNN 8, which has no wheel there. x86-64 comes first: what a plugin was built with
# can be read only there, and is taken to be the same for ARM.
OLDEST_SCANNED: dict[Platform, Numbers] = {"linux-64": (0, 4, 26), "linux-aarch64": (0, 4, 29)}
_CUDA_MAJORS = (12, 13)


class _Release(NamedTuple):
    """The wheels of the four packages that make up one release, for one platform and one CUDA."""

    jax: list[RegistryFile]
    jaxlib: list[RegistryFile]
    plugin: list[RegistryFile]
    pjrt: list[RegistryFile]

    @property
    def version(self) -> str:
        return self.jax[0].version

    @property
    def pythons(self) -> list[str]:
        return [python for python in pythons_served_by(self.plugin) if python in pythons_served_by(self.jaxlib)]


def release_rows(
    known: Iterable[ReleaseRow], specifier: str, settings: Settings, progress: Progress
) -> list[ReleaseRow]:
    """Return the rows of the releases in `specifier`. What is known is not read again."""
    offered = list(_whole_releases(settings))
    wanted = [release for release in offered if satisfies(release.version, specifier)]
    if specifier and not wanted:
        raise no_such_release(f"{names.TITLE} with a CUDA plugin", specifier, (each.version for each in offered))
    reader = _Reader(known, settings, progress)
    return [reader.row_of(release) for release in wanted]


def _whole_releases(settings: Settings) -> Iterator[_Release]:
    """Yield those of which the index has all four packages."""
    of_jax = list_wheels(names.PACKAGE, "linux-64", settings, is_pure=True)
    for platform, major in itertools.product(OLDEST_SCANNED, _CUDA_MAJORS):
        binaries = [
            list_wheels(name, platform, settings) for name in (names.BINARY_PACKAGE, *names.plugin_packages(major))
        ]
        for version, wheels in reversed(of_jax.items()):
            if version.release >= OLDEST_SCANNED[platform] and all(version in listing for listing in binaries):
                yield _Release(wheels, *(listing[version] for listing in binaries))


class _Reader:
    def __init__(self, known: Iterable[ReleaseRow], settings: Settings, progress: Progress) -> None:
        self._known = {row["sha256"]: row for row in known}
        self._first_rows: dict[tuple[str, str], ReleaseRow] = {}  # by package and version
        self._scan = functools.partial(scan_once, scan_file=scan_jax, settings=settings, progress=progress)
        self._describe = functools.cache(functools.partial(describe_wheel, settings=settings, progress=progress))

    def row_of(self, release: _Release) -> ReleaseRow:
        row = self._known.get(last_wheel(release.pjrt).artifact.digest) or self._scanned(release)
        self._first_rows.setdefault((row["package"], row["version"]), row)
        return {**row, "pythons": release.pythons, "date": max(map(first_day, release)) or row["date"]}

    def _scanned(self, release: _Release) -> ReleaseRow:
        """Return a release's row. It names pjrt's file, which holds most of the code and serves every Python."""
        plugin, pjrt = (self._scan(last_wheel(wheels)) for wheels in (release.plugin, release.pjrt))
        jax, jaxlib = (self._describe(last_wheel(wheels)) for wheels in (release.jax, release.jaxlib))
        whole = plugin._replace(
            file=pjrt.file,
            sha256=pjrt.sha256,
            glibc=max((part.glibc for part in (plugin, pjrt, jaxlib)), key=numbers),
            binaries=plugin.binaries + pjrt.binaries,
        )
        return jax_row(self._with_versions(whole, release), release.pythons, jax.requires + jaxlib.requires)

    def _with_versions(self, plugin: Scan, release: _Release) -> Scan:
        twin = self._first_rows.get((release.plugin[0].package, release.version))
        return plugin._replace(cuda=twin["cuda"], cudnn=twin["cudnn"]) if twin and not plugin.cuda else plugin
