"""Bring the scans that ship with envbuilder up to date with the registries, and print the files that are new."""

from __future__ import annotations

import argparse
import json

from envbuilder.catalog.scans import Scans, updated, write_scans
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.cuda.libraries import PACKAGED_LIBRARIES
from envbuilder.environment.mutex import using_cache
from envbuilder.frameworks.tensorflow.catalog import PACKAGED_BUILDS, PACKAGED_DATES, packaged_dates, packaged_scans
from envbuilder.frameworks.tensorflow.cpu_releases import CPU_PACKAGES_OF, PACKAGED_CPU_RELEASES, rows_from
from envbuilder.frameworks.tensorflow.harvest import Harvest, release_dates
from envbuilder.model.versions import numbers
from envbuilder.registry.configuration import load_settings
from envbuilder.registry.listing import list_releases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="scan what is known too, which downloads tens of GB")
    known = Scans([], []) if parser.parse_args().all else packaged_scans()
    with ConsoleProgress() as progress, using_cache(progress):
        found = Harvest(known, load_settings(), progress).everything()
    current = updated(known, found)
    # A file that has nothing new keeps its date, so that a run which finds nothing changes nothing.
    if found.builds:
        write_scans(PACKAGED_BUILDS, Scans(current.builds, []))
    if found.libraries:
        write_scans(PACKAGED_LIBRARIES, Scans([], current.libraries))
    write_dates()
    write_cpu_releases()
    for row in (*found.builds, *found.libraries):
        print(row["file"])


def write_dates() -> None:
    """Write the day of each release, by which `--as-of` chooses offline. A mirror without dates loses none."""
    dates = packaged_dates() | release_dates(load_settings())
    in_order = dict(sorted(dates.items(), key=lambda item: numbers(item[0])))
    PACKAGED_DATES.write_text(json.dumps(in_order, indent=0) + "\n")


def write_cpu_releases() -> None:
    """Write what the index has for CPU targets."""
    packages = {package for of_platform in CPU_PACKAGES_OF.values() for package in of_platform}
    rows = rows_from(list_releases(packages, load_settings()))
    PACKAGED_CPU_RELEASES.write_text(json.dumps({"version": 1, "releases": rows}, indent=0) + "\n")


if __name__ == "__main__":
    main()
