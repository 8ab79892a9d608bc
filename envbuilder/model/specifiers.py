"""Questions about version specifiers and environment markers, answered by `packaging`.

It is imported inside the functions, since most commands on a locked project never ask one. Loading its parser of
requirements and markers would be a sixth of a `plan`, so the plain form that fills the catalogue is read without it.
"""

import contextlib
import functools
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from envbuilder.model.kinds import Platform
from envbuilder.model.versions import Numbers, numbers, show

if TYPE_CHECKING:
    from packaging.ranges import VersionRange
    from packaging.specifiers import SpecifierSet
    from packaging.version import Version

_SYSTEM_MARKERS: dict[Platform, dict[str, str]] = {
    "linux-64": {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux", "platform_machine": "x86_64"},
    "win-64": {"os_name": "nt", "sys_platform": "win32", "platform_system": "Windows", "platform_machine": "AMD64"},
    "linux-aarch64": {
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": "aarch64",
    },
    "osx-arm64": {
        "os_name": "posix",
        "sys_platform": "darwin",
        "platform_system": "Darwin",
        "platform_machine": "arm64",
    },
}
_EXTRA_MARKER = r"""extra == ["'](?P<extra>[a-z]+(?:-[a-z]+)*)["']"""
_PYTHON_MARKER = r'python_version (?P<operator><|>=) "(?P<python>3\.[0-9]+)"'
PLAIN_NAME = r"[a-z0-9]+(?:-[a-z0-9]+)*"  # it is in its one spelling already
_CLAUSE = r"[<>=!~]{1,2}[0-9]+(?:\.[0-9]+)*(?:\.\*|\.post[0-9]+)?"
# Such as `numpy (>=1.20)`, or `nvidia-cudnn-cu12<10.0,>=9.3; extra == "and-cuda"`.
_PLAIN_REQUIREMENT = (
    r"(?P<name>[a-z0-9]+(?:[_-][a-z0-9]+)*)(?:\[[a-z]+(?:-[a-z]+)*\])?"
    rf" ?(?P<bracket>\()?(?P<specifier>{_CLAUSE}(?:,{_CLAUSE})*)?(?(bracket)\))"
    rf"(?: ?; (?:{_EXTRA_MARKER}|(?P<on_python>{_PYTHON_MARKER})))?"
)
_LAST_PATCH = 99  # later than any real one
_OLDEST_AND_NEWEST_PYTHON = ((3, 6), (3, 99))


class Bound(NamedTuple):
    """The versions of a package that a requirement allows, wherever its marker holds."""

    name: str
    specifier: str
    marker: str = ""


def with_last_patch(python: Numbers) -> Numbers:
    """Return a Python version in three parts. A bare minor stands for its last patch, which conda installs."""
    return (*python, _LAST_PATCH)[:3]


def normalise(name: str) -> str:
    """Return a package's name in the one spelling that indexes use."""
    if re.fullmatch(PLAIN_NAME, name):
        return name
    return re.sub(r"[-_.]+", "-", name).lower()  # by hand, since `make test-gpu` has only the standard library


@functools.lru_cache(maxsize=4096)
def _parse_specifier(specifier: str) -> "SpecifierSet":
    from packaging.specifiers import SpecifierSet

    return SpecifierSet(specifier)


@functools.lru_cache(maxsize=4096)
def _parse_version(text: str) -> "Version | None":
    """Return the version that a text is; None if it is none."""
    from packaging.version import InvalidVersion, Version

    try:
        return Version(text)
    except InvalidVersion:
        return None


@functools.lru_cache(maxsize=8192)
def satisfies(version: str, specifier: str) -> bool:
    """Return whether `version` meets `specifier`. A pre-release may; an invalid version never does."""
    clauses, parsed = _parse_specifier(specifier), _parse_version(version)
    return parsed is not None and clauses.contains(parsed, prereleases=True)


def pinned_version(specifier: str) -> str | None:
    """Return the one version that `specifier` allows, if it names one."""
    for clause in _parse_specifier(specifier):
        if clause.operator in ("==", "===") and not clause.version.endswith(".*"):
            return clause.version
    return None


@functools.lru_cache(maxsize=256)
def lowest_named(specifier: str) -> str | None:
    """Return the version that `specifier` pins, or else the one that it says to start at: 2.10.1 for >=2.10.1,<3."""
    starts = [clause.version for clause in _parse_specifier(specifier) if clause.operator in (">=", "~=")]
    return pinned_version(specifier) or max(starts, key=numbers, default=None)


def names_prerelease(specifier: str) -> bool:
    return bool(_parse_specifier(specifier).prereleases)


def pinned_series(specifier: str) -> str | None:
    """Return the version, or the start of the versions, that `specifier` names: 2.10 for ==2.10.*."""
    if version := pinned_version(specifier):
        return version
    for clause in _parse_specifier(specifier):
        if clause.operator == "==":
            return clause.version.removesuffix(".*")
    return None


@functools.lru_cache(maxsize=4096)
def overlap(first: str, second: str) -> bool:
    """Return whether some version meets both specifiers."""
    return not _range_of(first).is_disjoint(_range_of(second))


@functools.lru_cache(maxsize=4096)
def implies(given: str, needed: str) -> bool:
    """Return whether every version that meets `given` meets `needed`."""
    return _range_of(given).is_subset(_range_of(needed))


@functools.lru_cache(maxsize=4096)
def _range_of(specifier: str) -> "VersionRange":
    return _parse_specifier(specifier).to_range()


def both(*specifiers: str | None) -> str:
    """Return the specifier that asks for all of these."""
    return ",".join(filter(None, specifiers))


@functools.lru_cache(maxsize=4096)
def holds(marker: str, platform: Platform, python: Numbers | None, extra: str = "") -> bool:
    """Return whether a marker is true on the target, whatever this machine is. With no Python, on every Python."""
    if not marker:
        return True
    if not python:
        return all(holds(marker, platform, each, extra) for each in _OLDEST_AND_NEWEST_PYTHON)
    if plain := re.fullmatch(_EXTRA_MARKER, marker):
        return plain["extra"] == extra
    if plain := re.fullmatch(_PYTHON_MARKER, marker):
        return (python[:2] < numbers(plain["python"])) == (plain["operator"] == "<")
    from packaging.markers import Marker

    full_version = show(with_last_patch(python))
    environment = {
        **_SYSTEM_MARKERS[platform],
        "platform_release": "",
        "platform_version": "",
        "platform_python_implementation": "CPython",
        "implementation_name": "cpython",
        "implementation_version": full_version,
        "python_full_version": full_version,
        "python_version": show(python[:2]),
        "extra": extra,
    }
    try:
        return Marker(marker).evaluate(environment)
    except (ValueError, KeyError):  # it compares what cannot be compared, so the solver must say what it makes of it
        return True


@functools.lru_cache(maxsize=4096)
def bound_of(requirement: str) -> Bound:
    """Parse a requirement that is known to be valid, such as one from the catalogue."""
    if plain := re.fullmatch(_PLAIN_REQUIREMENT, requirement):
        specifier = str(_parse_specifier(plain["specifier"] or ""))
        marker = f'extra == "{plain["extra"]}"' if plain["extra"] else plain["on_python"] or ""
        return Bound(plain["name"].replace("_", "-"), specifier, marker)

    from packaging.requirements import Requirement

    parsed = Requirement(requirement)
    return Bound(normalise(parsed.name), str(parsed.specifier), str(parsed.marker or ""))


def declared_by(requirements: Iterable[str]) -> list[Bound]:
    """Parse the requirements in a package's metadata. One that cannot be parsed says nothing."""
    bounds = []
    for requirement in requirements:
        with contextlib.suppress(ValueError):
            bounds.append(bound_of(requirement))
    return bounds


def bounds_on(bounds: Iterable[Bound], platform: Platform, python: Numbers | None, extra: str = "") -> dict[str, str]:
    """Return, for each package, all that `bounds` ask of it on the target."""
    found: dict[str, str] = {}
    for bound in bounds:
        if holds(bound.marker, platform, python, extra):
            found[bound.name] = both(found.get(bound.name), bound.specifier)
    return found
