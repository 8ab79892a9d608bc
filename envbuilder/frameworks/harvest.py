"""Scan what the registries have of a framework and the catalogue lacks, with the libraries that it asks for."""

from collections.abc import Iterable, Sequence

from envbuilder.catalog.model import Build
from envbuilder.catalog.scans import ReleaseRow, Scans, build_from_release, joined
from envbuilder.cuda.harvest import every_release, library_wheels, new_libraries, newest_release, outermost_releases
from envbuilder.frameworks.jax import harvest as jax_harvest
from envbuilder.frameworks.tensorflow.harvest import Harvest
from envbuilder.frameworks.torch import harvest as torch_harvest
from envbuilder.frameworks.torch.variants import documented_builds
from envbuilder.model.kinds import TITLES, Framework, Platform
from envbuilder.registry import web
from envbuilder.registry.settings import Settings
from envbuilder.system.progress import Progress


def harvest(
    frameworks: Iterable[Framework], known: Scans, specifier: str, settings: Settings, progress: Progress
) -> Scans:
    """Return the rows that `known` lacks, or has otherwise.

    With a `specifier`, those are only of such releases, and of libraries enough to plan them.
    """
    found = Scans([], [])
    with web.reusing_connections():
        for framework in frameworks:
            found = joined(found, _harvest(framework, joined(known, found), specifier, settings, progress))
    return found


def _harvest(framework: Framework, known: Scans, specifier: str, settings: Settings, progress: Progress) -> Scans:
    if framework == "tensorflow":
        of_tensorflow = Harvest(known, settings, progress)
        return of_tensorflow.releases(specifier) if specifier else of_tensorflow.everything()

    progress.step(f"Scanning {TITLES[framework]}'s wheels")
    release_rows = torch_harvest.release_rows if framework == "torch" else jax_harvest.release_rows
    known_rows = known.releases_of(framework)
    rows = release_rows(known_rows, specifier, settings, progress)

    progress.step("Scanning NVIDIA's wheels")
    builds = _builds_of(framework, rows)
    on_x86 = outermost_releases if specifier else every_release
    wheels = library_wheels(_requirements(builds, "linux-64"), "linux-64", settings, on_x86)
    # ARM machines have no old GPU, for which a library would have to be held back.
    wheels += library_wheels(_requirements(builds, "linux-aarch64"), "linux-aarch64", settings, newest_release)
    libraries = new_libraries(wheels, known.libraries, settings, progress)
    return Scans([], libraries, releases=[row for row in rows if row not in known_rows])


def _builds_of(framework: Framework, rows: Sequence[ReleaseRow]) -> list[Build]:
    builds = [build_from_release(row) for row in rows]
    return builds + documented_builds(builds) if framework == "torch" else builds


def _requirements(builds: Iterable[Build], platform: Platform) -> set[str]:
    return {requirement for build in builds if build.platform == platform for requirement in build.requires}
