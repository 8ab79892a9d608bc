"""Load the section of a framework that has a row for each release, from its folder of data."""

from collections.abc import Callable
from pathlib import Path

from envbuilder.catalog.knowledge import defect_from, pairing_from, side_pin_from
from envbuilder.catalog.model import Build, Readers, Section, newest_first
from envbuilder.catalog.runs import StoredRuns
from envbuilder.catalog.scans import BUILDS_FILE, Scans, build_from_release, distinct_releases, read_packaged_scans
from envbuilder.model.kinds import Framework
from envbuilder.system.parsing import package_toml

RUNS_FILE = "runs.json"
CPU_RELEASES_FILE = "cpu_releases.json"
_KNOWLEDGE_FILE = "knowledge.toml"
_PAIRINGS_FILE = "companions.toml"


def read_section(
    framework: Framework, data: Path, own: Scans, documented: Callable[[list[Build]], list[Build]] = lambda _: []
) -> Section:
    """Return a section with the user's `own` scans on top of the packaged ones.

    `documented` gives the builds that are known to go with the scanned ones. A scan of one takes its place.
    """
    packaged, knowledge = read_packaged_scans(data / BUILDS_FILE), package_toml(data / _KNOWLEDGE_FILE)
    rows = distinct_releases([*packaged.releases, *own.releases_of(framework)])
    scanned = [build_from_release(row) for row in rows]
    places = {(build.version, build.platform) for build in scanned}
    # A release counts from the day on which it first came out for any platform.
    dated = sorted(((row["date"], row["version"]) for row in (*packaged.releases, *rows) if row["date"]), reverse=True)
    pairings = data / _PAIRINGS_FILE
    readers = Readers(
        variants=lambda: [build for build in documented(scanned) if (build.version, build.platform) not in places],
        runs=lambda: StoredRuns(data / RUNS_FILE, framework),
        pairings=lambda: (
            [pairing_from(row, framework) for row in package_toml(pairings)["pairings"]] if pairings.exists() else []
        ),
        dates=lambda: {version: day for day, version in dated},
    )
    return Section(
        date=max(packaged.date, own.date),
        main_builds=newest_first(scanned),
        side_pins=[side_pin_from(row, framework) for row in knowledge.get("pins", ())],
        defects=[defect_from(row, framework) for row in knowledge.get("defects", ())],
        readers=readers,
    )
