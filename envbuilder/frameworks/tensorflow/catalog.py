"""Load TensorFlow's section of the catalogue."""

import functools
import json
from collections.abc import Iterable
from pathlib import Path

from envbuilder.catalog.knowledge import defect_from, pairing_from, side_pin_from
from envbuilder.catalog.model import Build, Readers, Section
from envbuilder.catalog.rehearsals import by_release_and_gpu, read_rehearsals
from envbuilder.catalog.runs import StoredRuns
from envbuilder.catalog.scans import (
    BuildRow,
    Scans,
    build_from_row,
    code_from_row,
    read_packaged_scans,
)
from envbuilder.frameworks.tensorflow import names, releases
from envbuilder.model.documents import Json
from envbuilder.model.kinds import Platform
from envbuilder.model.versions import Numbers, numbers, show
from envbuilder.system.textio import package_toml

TENSORFLOW_DATA = Path(__file__).parent / "data"
PACKAGED_BUILDS = TENSORFLOW_DATA / "builds.json"
PACKAGED_RUNS = TENSORFLOW_DATA / "runs.json"
PACKAGED_REHEARSALS = TENSORFLOW_DATA / "rehearsals.json"
PACKAGED_DATES = TENSORFLOW_DATA / "dates.json"
PACKAGED_PAIRINGS = TENSORFLOW_DATA / "companions.toml"
_LAST_DOCUMENTED_CONDA_PYTHON = (3, 12)


def packaged_dates() -> dict[str, str]:
    """Return the day of each release, as it ships with envbuilder."""
    return dict(json.loads(PACKAGED_DATES.read_bytes()))


def load_section(own: Scans) -> Section:
    """Return TensorFlow's section, with the user's `own` scans on top of the packaged ones."""
    packaged, knowledge = read_packaged_scans(PACKAGED_BUILDS), _knowledge()
    readers = Readers(
        runs=lambda: StoredRuns(PACKAGED_RUNS, names.FRAMEWORK),
        pairings=lambda: [pairing_from(row, names.FRAMEWORK) for row in package_toml(PACKAGED_PAIRINGS)["pairings"]],
        rehearsals=lambda: by_release_and_gpu(read_rehearsals(PACKAGED_REHEARSALS)),
        dates=lambda: {**own.dates, **packaged_dates()},
    )
    return Section(
        date=max(packaged.date, own.date),
        main_builds=_load_builds([*packaged.builds, *own.builds]),
        side_pins=[side_pin_from(row, names.FRAMEWORK) for row in knowledge["pins"]],
        defects=[defect_from(row, names.FRAMEWORK) for row in knowledge["defects"]],
        readers=readers,
    )


def newest_python() -> Numbers:
    """Return the Python that is chosen when none is asked for."""
    return numbers(_knowledge()["newest_python"])


@functools.cache
def _knowledge() -> Json:
    return package_toml(TENSORFLOW_DATA / "knowledge.toml")


def tensorflow_build(row: BuildRow) -> Build:
    """Return a scanned build, with the documented cuDNN where its headers gave only the major."""
    build = build_from_row(row, names.FRAMEWORK)
    build = build._replace(needs_same_cudnn=build.minor < releases.FIRST_ACCEPTING_LATER_CUDNN)
    documented = numbers(_knowledge()["built_with_cudnn"]["minors"].get(show(build.minor), ""))
    return build._replace(cudnn=documented) if documented[:1] == build.cudnn else build


def _load_builds(rows: Iterable[BuildRow]) -> list[Build]:
    """Return the scanned builds and those that are only documented, newest first. Of two alike, the later wins."""
    distinct = {(each.version, each.source, each.platform, each.cuda): each for each in map(tensorflow_build, rows)}
    scanned = _each_release_once(distinct.values())
    builds = scanned + _documented_conda_builds(scanned, _knowledge()["conda_builds"])
    return sorted(builds, key=lambda build: (numbers(build.version), build.cuda), reverse=True)


def _each_release_once(builds: Iterable[Build]) -> list[Build]:
    """Leave each release on PyPI to the oldest build that lists it, which is the nearest to its own scan.

    A minor has several builds where the user's catalogue and the packaged one saw different last patches.
    """
    oldest_first = sorted(builds, key=lambda build: numbers(build.version))
    on_pypi = [build for build in oldest_first if build.source == "pypi"]
    # The later list of a release's Pythons is the fuller: a file that was added by hand tells only its own.
    pythons = {(build.platform, version): each for build in on_pypi for version, each in build.patches.items()}
    claimed: set[tuple[Platform, str]] = set()
    shared_out = []
    for build in on_pypi:
        own = [each for each in build.patches if each == build.version or (build.platform, each) not in claimed]
        claimed.update((build.platform, version) for version in own)
        shared_out.append(build._replace(patches={version: pythons[build.platform, version] for version in own}))
    return shared_out + [build for build in oldest_first if build.source != "pypi"]


def _documented_conda_builds(scanned: list[Build], table: Json) -> list[Build]:
    """Return conda-forge's builds of the minors of which none was scanned. Their Pythons are the PyPI build's."""
    found = []
    for row in table["builds"]:
        minor = numbers(row["version"])[:2]
        same_minor = [build for build in scanned if build.minor == minor and build.platform == "linux-64"]
        if not same_minor or any(build.source == "conda" for build in same_minor):
            continue
        twin = same_minor[0]
        pythons = [each for each in twin.patches[twin.version] if numbers(each) <= _LAST_DOCUMENTED_CONDA_PYTHON]
        build = Build(
            framework=names.FRAMEWORK,
            package=names.PACKAGE,
            version=row["version"],
            source="conda",
            platform="linux-64",
            grade="documented",
            origin=table["source"],
            patches={row["version"]: pythons},
            code=code_from_row({"sass": row["sass"], "ptx": row.get("ptx", ""), "isa": row.get("isa", "")}),
            cuda=numbers(row["cuda"]),
            cudnn=numbers(row["cudnn"]),
            conda_build=row["build"],
        )
        found.append(build)
    return found
