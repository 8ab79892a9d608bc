"""Bring the scans that ship with envbuilder up to date with the registries, and print the files that are new."""

from __future__ import annotations

import argparse
import json
from collections.abc import Mapping, Sequence

from envbuilder.catalog.scans import BUILDS_FILE, Scans, updated, write_scans
from envbuilder.catalog.sections import CPU_RELEASES_FILE
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.cuda.libraries import PACKAGED_LIBRARIES
from envbuilder.environment.mutex import using_cache
from envbuilder.frameworks.catalog import DATA_OF, packaged_scans
from envbuilder.frameworks.harvest import harvest
from envbuilder.frameworks.jax import harvest as jax_harvest
from envbuilder.frameworks.jax import names as jax_names
from envbuilder.frameworks.tensorflow import names as tensorflow_names
from envbuilder.frameworks.tensorflow.catalog import PACKAGED_BUILDS, PACKAGED_DATES, packaged_dates
from envbuilder.frameworks.tensorflow.harvest import release_dates
from envbuilder.frameworks.tensorflow.releases import OLDEST_INSTALLABLE
from envbuilder.frameworks.torch import harvest as torch_harvest
from envbuilder.frameworks.torch import names as torch_names
from envbuilder.model.kinds import ALL_PLATFORMS, FRAMEWORKS, Framework, Platform
from envbuilder.model.offers import Offer
from envbuilder.model.versions import Numbers, numbers, show
from envbuilder.registry.configuration import load_settings
from envbuilder.registry.listing import list_releases

# For each platform, the packages that a CPU target takes a release from, the preferred one first.
CPU_PACKAGES: dict[Framework, Mapping[Platform, tuple[str, ...]]] = {
    "tensorflow": {
        "linux-64": (tensorflow_names.CPU_PACKAGE, tensorflow_names.PACKAGE),
        "win-64": (tensorflow_names.CPU_PACKAGE, tensorflow_names.PACKAGE),
        "linux-aarch64": (tensorflow_names.PACKAGE,),
        "osx-arm64": (tensorflow_names.PACKAGE, tensorflow_names.MAC_PACKAGE),
    },
    "torch": dict.fromkeys(ALL_PLATFORMS, (torch_names.PACKAGE,)),
    "jax": dict.fromkeys(ALL_PLATFORMS, (jax_names.BINARY_PACKAGE,)),
}
OLDEST_RELEASE: dict[Framework, Numbers] = {
    "tensorflow": OLDEST_INSTALLABLE,
    "torch": torch_harvest.OLDEST_SCANNED["linux-64"],
    "jax": jax_harvest.OLDEST_SCANNED["linux-64"],
}
OLDEST_PYTHON = (3, 6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="scan what is known too, which downloads tens of GB")
    parser.add_argument("--framework", action="append", choices=FRAMEWORKS, help="only this one; may be repeated")
    arguments = parser.parse_args()
    frameworks = arguments.framework or FRAMEWORKS
    packaged = packaged_scans()
    with ConsoleProgress() as progress, using_cache(progress):
        found = harvest(frameworks, Scans([], []) if arguments.all else packaged, "", load_settings(), progress)
    # A full scan also drops what the registries no longer have.
    is_whole = arguments.all and not arguments.framework
    current = updated(Scans([], []) if is_whole else packaged, found)
    # A file that has nothing new keeps its date, so that a run which finds nothing changes nothing.
    if found.builds:
        write_scans(PACKAGED_BUILDS, Scans(current.builds, []))
    if found.libraries:
        write_scans(PACKAGED_LIBRARIES, Scans([], current.libraries))
    for framework in frameworks:
        if found.releases_of(framework):
            write_scans(DATA_OF[framework] / BUILDS_FILE, Scans([], [], releases=current.releases_of(framework)))
        write_cpu_releases(framework)
    if tensorflow_names.FRAMEWORK in frameworks:
        write_dates()
    for row in found.rows:
        print(row["file"])


def write_dates() -> None:
    """Write the day of each TensorFlow, by which `--as-of` chooses offline. A mirror without dates loses none."""
    dates = packaged_dates() | release_dates(load_settings())
    in_order = dict(sorted(dates.items(), key=lambda item: numbers(item[0])))
    PACKAGED_DATES.write_text(json.dumps(in_order, indent=0) + "\n")


def write_cpu_releases(framework: Framework) -> None:
    """Write what the index has for CPU targets."""
    packages = CPU_PACKAGES[framework]
    listings = list_releases({package for of_platform in packages.values() for package in of_platform}, load_settings())
    rows = {
        platform: cpu_rows({name: listings[name] for name in packages[platform]}, platform, OLDEST_RELEASE[framework])
        for platform in ALL_PLATFORMS
    }
    (DATA_OF[framework] / CPU_RELEASES_FILE).write_text(json.dumps({"version": 1, "releases": rows}, indent=0) + "\n")


def cpu_rows(listings: Mapping[str, Sequence[Offer]], platform: Platform, oldest: Numbers) -> list[str]:
    """Return a platform's rows, such as "2.10.1 tensorflow-cpu 3.9 3.10". Of two packages, the first counts."""
    rows: dict[str, str] = {}
    for package, offers in listings.items():
        for offer in offers:
            is_usable = not (offer.is_prerelease or offer.is_yanked) and numbers(offer.version) >= oldest
            if is_usable and (pythons := pythons_with_wheels(offer, platform)):
                rows.setdefault(offer.version, " ".join([offer.version, package, *map(show, pythons)]))
    return [rows[version] for version in sorted(rows, key=numbers)]


def pythons_with_wheels(offer: Offer, platform: Platform) -> list[Numbers]:
    wheels = [file for file in offer.built if file.is_for(platform) and file.platform != "any"]
    pythons = {(3, file.minors().start) for file in wheels if file.minors() and not file.abi.endswith("t")}
    return sorted(python for python in pythons if python >= OLDEST_PYTHON)


if __name__ == "__main__":
    main()
