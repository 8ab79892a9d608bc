"""Which releases PyPI has for machines without an NVIDIA GPU, under which names, and for which Pythons."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from envbuilder.frameworks.tensorflow import names, releases
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import ALL_PLATFORMS, Platform
from envbuilder.model.offers import Offer
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import Numbers, numbers, show

PACKAGED_CPU_RELEASES = Path(__file__).parent / "data" / "cpu_releases.json"
# For each platform, the packages to take a release from, the preferred one first.
CPU_PACKAGES_OF: dict[Platform, tuple[str, ...]] = {
    "linux-64": (names.CPU_PACKAGE, names.PACKAGE),
    "win-64": (names.CPU_PACKAGE, names.PACKAGE),
    "linux-aarch64": (names.PACKAGE,),
    "osx-arm64": (names.PACKAGE, names.MAC_PACKAGE),
}
_OLDEST_PYTHON = (3, 6)
_MOST_NAMED = 3


class CpuRelease(NamedTuple):
    version: str
    package: str
    pythons: list[Numbers]

    @property
    def release(self) -> Numbers:
        return numbers(self.version)


@functools.cache
def cpu_releases(platform: Platform) -> list[CpuRelease]:
    """Return a platform's releases, the oldest first."""
    rows = json.loads(PACKAGED_CPU_RELEASES.read_bytes())["releases"][platform]
    return [
        CpuRelease(version, package, list(map(numbers, pythons))) for version, package, *pythons in map(str.split, rows)
    ]


def rows_from(listings: Mapping[str, Sequence[Offer]]) -> dict[Platform, list[str]]:
    """Return the data file's rows, such as "2.10.1 tensorflow-cpu 3.9 3.10", from each package's listing."""
    table = {}
    for platform in ALL_PLATFORMS:
        rows: dict[str, str] = {}
        for package in CPU_PACKAGES_OF[platform]:
            for offer in listings[package]:
                is_usable = (
                    not (offer.is_prerelease or offer.is_yanked)
                    and numbers(offer.version) >= releases.OLDEST_INSTALLABLE
                )
                if is_usable and (pythons := _pythons_with_wheels(offer, platform)):
                    rows.setdefault(offer.version, " ".join([offer.version, package, *map(show, pythons)]))
        table[platform] = [rows[version] for version in sorted(rows, key=numbers)]
    return table


def _pythons_with_wheels(offer: Offer, platform: Platform) -> list[Numbers]:
    wheels = [file for file in offer.built if file.is_for(platform) and file.platform != "any"]
    pythons = {(3, file.minors().start) for file in wheels if file.minors()}
    return sorted(python for python in pythons if python >= _OLDEST_PYTHON)


def nearest_minors(platform: Platform, version: str) -> str:
    """Name the platform's minor releases that are closest to a version."""
    minors = list(dict.fromkeys(each.release[:2] for each in cpu_releases(platform)))
    nearest = sorted(minors, key=lambda minor: minors_between(minor, numbers(version)))[:_MOST_NAMED]
    return ", ".join(map(show, sorted(nearest)))


def minors_between(first: Numbers, second: Numbers) -> tuple[int, int]:
    """Return how far apart two releases are. Across majors, the nearest is the first or the last of its major."""
    (first_major, first_minor), (second_major, second_minor) = (*first, 0, 0)[:2], (*second, 0, 0)[:2]
    if first_major == second_major:
        return 0, abs(first_minor - second_minor)
    return 1, first_minor if first_major > second_major else -first_minor


def release_exists(platform: Platform, stack: PartialStack) -> Iterator[Finding]:
    """Find a release or a Python that a CPU target's platform does not have."""
    if not stack.tensorflow:
        return
    known = cpu_releases(platform)
    same_minor = [each for each in known if each.release[:2] == stack.release[:2]]
    if not same_minor and stack.release > known[-1].release:
        yield finding("not-in-catalog", "warning", f"the catalogue does not know {stack.title}", "update envbuilder")
    elif not same_minor:
        fix = f"the nearest are {nearest_minors(platform, stack.tensorflow)}"
        yield finding("no-such-release", "error", f"PyPI has no {stack.title} for {platform}", fix)
    elif stack.python and not any(stack.python[:2] in each.pythons for each in same_minor):
        message = f"{stack.title} has no build for Python {show(stack.python[:2])} on {platform}"
        yield finding("python-unsupported", "error", message, f"use Python {show(same_minor[-1].pythons[-1])}")
