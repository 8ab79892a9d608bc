"""The releases of a package that a registry offers, and which Pythons each of them suits."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from envbuilder.model.kinds import Platform
from envbuilder.model.specifiers import overlap, satisfies, with_last_patch
from envbuilder.model.versions import Numbers, show

# How a release can be had on one Python and platform:
#   "built"     from a wheel or a conda package
#   "source"    from its source, which is all that it has for this platform
#   "compiled"  from its source, though it has wheels for other Pythons; so it probably needs a compiler
#   "too-new"   only on a later Python
#   "unfit"     only on an earlier Python, or on another platform
Fit = Literal["built", "source", "compiled", "too-new", "unfit"]

_PLATFORM_TAGS: dict[Platform, str] = {
    "linux-64": r"any|.*linux\w*_x86_64.*",
    "win-64": r"any|.*win_amd64.*",
    "linux-aarch64": r"any|.*linux\w*_aarch64.*",
    "osx-arm64": r"any|.*macosx\w*_(arm64|universal2).*",
}
_PYTHON_TAG = r"(?P<kind>cp|py)3(?P<minor>\d*)"


class Built(NamedTuple):
    """A file of a release that needs no building, by the three tags of a wheel's name."""

    python: str = "py3"
    abi: str = "none"
    platform: str = "any"

    def is_for(self, platform: Platform) -> bool:
        return re.fullmatch(_PLATFORM_TAGS[platform], self.platform) is not None

    def minors(self) -> range:
        """Return the minor versions of Python 3 that can install it."""
        for tag in self.python.split("."):
            if found := re.fullmatch(_PYTHON_TAG, tag):
                first = int(found["minor"] or 0)
                is_for_later_too = found["kind"] == "py" or self.abi == "abi3"
                return range(first, 100 if is_for_later_too else first + 1)
        return range(0)


class Offer(NamedTuple):
    """One release of a package."""

    version: str
    date: str = ""  # the day of its first file; empty if the registry does not say
    requires_python: str = ""
    built: frozenset[Built] = frozenset()
    has_source: bool = False
    is_prerelease: bool = False
    is_yanked: bool = False

    def fit(self, platform: Platform, python: Numbers) -> Fit:
        """Return how it can be had. Unlike uv, this heeds an upper bound on Python."""
        full_version = show(with_last_patch(python))
        if self.requires_python and not satisfies(full_version, self.requires_python):
            return "too-new" if overlap(self.requires_python, f">{full_version}") else "unfit"
        minor = python[1]
        ranges = [minors for file in self.built if file.is_for(platform) and (minors := file.minors())]
        if any(minor in minors for minors in ranges):
            return "built"
        if not ranges:
            return "source" if self.has_source else "unfit"
        if all(minors.start > minor for minors in ranges):
            return "too-new"
        return "compiled" if self.has_source else "unfit"


def installable(offers: Sequence[Offer], platform: Platform, python: Numbers) -> list[Offer]:
    """Return the offers that need no compiler, in their order, which is the newest first."""
    found = []
    has_binaries = False  # then a release from before its first wheels must be compiled too
    for offer in offers:
        fit = offer.fit(platform, python)
        if fit == "built" or (fit == "source" and not has_binaries):
            found.append(offer)
        has_binaries = has_binaries or any(file.platform != "any" and file.is_for(platform) for file in offer.built)
    return found


def allowed(offers: Sequence[Offer], specifier: str, as_of: str = "") -> list[Offer]:
    """Return the offers that a solver would consider, in their order.

    Pre-releases and yanked releases count only where nothing else meets the specifier.
    """
    existing = [offer for offer in offers if not as_of or offer.date <= as_of]
    matching = [offer for offer in existing if not specifier or satisfies(offer.version, specifier)]
    return [offer for offer in matching if not offer.is_prerelease and not offer.is_yanked] or matching
