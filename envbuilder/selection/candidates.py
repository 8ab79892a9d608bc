"""The stacks that can be installed, most preferred first."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from envbuilder.catalog.model import Build, Catalog, Library
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError
from envbuilder.model.specifiers import Bound, both, bound_of, bounds_on, implies, overlap, satisfies
from envbuilder.model.versions import Numbers, numbers, parse_version, show
from envbuilder.selection.stack import Stack, accepts_cudnn, allowed_wheels, made_for, own_bounds

OLDEST_PYTHON = (3, 6)  # the probe's and uv's


class Constraints(NamedTuple):
    """What the user asks of a stack. Make one with `Constraints.parse`."""

    tensorflow: str = ""
    python: Numbers | None = None
    source: str | None = None
    packages: tuple[Bound, ...] = ()  # on the user's own packages

    @classmethod
    def parse(cls, tensorflow: str | None = None, python: str | None = None, source: str | None = None) -> Constraints:
        return cls(
            "" if tensorflow is None else parse_specifier(tensorflow),
            None if python is None else parse_python(python),
            None if source is None else parse_source(source),
        )


class Candidate(NamedTuple):
    stack: Stack
    build: Build
    toolkit: Library
    cudnn: Library


def parse_specifier(text: str, where: str = "") -> str:
    """A bare "2.10" means any 2.10 release."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    text = "".join(text.split()).lower()
    if bare := re.fullmatch(r"(?:=|v)?(\d+(?:\.\d+)?)(?:\.[x*])?", text):
        text = f"=={bare[1]}.*"
    try:
        if text:
            return str(SpecifierSet(f"=={text.lstrip('=v')}" if re.match(r"[=v]?\d", text) else text))
    except InvalidSpecifier:
        pass
    raise InputError(f"{text!r} is not a TensorFlow version", where=where, hint="write it like 2.10 or '>=2.15,<2.20'")


def parse_python(text: str, where: str = "") -> Numbers:
    version = parse_version(text, "Python", "3.11", where)
    if not 2 <= len(version) <= 3:
        raise InputError(f"{text!r} is not a Python version", where=where, hint="write it like 3.11")
    return version


def parse_source(text: str, where: str = "") -> str:
    source = {"pip": "pypi", "conda-forge": "conda"}.get(text.lower(), text.lower())
    if source not in ("pypi", "conda"):
        raise InputError(f"unknown source {text!r}", where=where, hint="choose pypi or conda")
    return source


def side_pins(catalog: Catalog, build: Build, stack: Stack, besides: Mapping[str, str] | None = None) -> list[Json]:
    """The side pins that the release's own requirements, and `besides`, do not already imply."""
    needed = []
    for pin in catalog.side_pins(stack.tensorflow or "", stack.python, build.source):
        name, specifier, _ = bound_of(pin["require"])
        if not implies(both(own_bounds(build, stack).get(name), (besides or {}).get(name)), specifier):
            needed.append(pin)
    return needed


def bounds(catalog: Catalog, build: Build, stack: Stack) -> dict[str, str]:
    """What a release and its side pins ask of other Python packages."""
    found = dict(own_bounds(build, stack))
    for pin in side_pins(catalog, build, stack):
        name, specifier, _ = bound_of(pin["require"])
        found[name] = both(found.get(name), specifier)
    return {name: specifier for name, specifier in found.items() if specifier and not name.startswith("nvidia-")}


def conflicts(catalog: Catalog, build: Build, stack: Stack, wanted: Constraints) -> list[tuple[str, str, str]]:
    """For each package of the user's that the release cannot work with: its name, their range and the release's."""
    asked = bounds_on(wanted.packages, build.platform, stack.python)
    needed = bounds(catalog, build, stack) if asked else {}
    return [
        (name, asked[name], needed[name]) for name in asked if name in needed and not overlap(asked[name], needed[name])
    ]


def releases(catalog: Catalog, wanted: Constraints, platform: str) -> list[tuple[Build, Stack]]:
    """Each build that meets the constraints, with its TensorFlow and Python chosen; PyPI's first, newest first."""
    found = []
    ceiling = numbers(catalog.knowledge["newest_python"])
    for build in catalog.builds:
        if build.platform != platform or wanted.source not in (None, build.source):
            continue
        versions = [v for v in reversed(build.patches) if not wanted.tensorflow or satisfies(v, wanted.tensorflow)]
        if versions:
            asked = show((wanted.python or ())[:2])
            version = next((v for v in versions if asked in build.patches[v]), versions[0])
            pythons = [numbers(python) for python in build.patches[version]] or [ceiling]
            usable = sorted((python for python in pythons if python <= ceiling), reverse=True) or pythons[:1]
            cuda = build.cuda if build.source == "conda" else None  # tells conda's variants apart
            stack = Stack(version, wanted.python or usable[0], cuda, source=build.source, activated=True)
            if wanted.packages and not wanted.python:
                # A release may ask more of a package on a later Python, as 2.17 does of NumPy on 3.12.
                others = (stack._replace(python=python) for python in usable)
                stack = next((other for other in others if not conflicts(catalog, build, other, wanted)), stack)
            found.append((build, stack))
    return sorted(found, key=lambda pair: pair[0].source != "pypi")


def variants(catalog: Catalog, build: Build, partial: Stack, every: bool = False) -> list[Candidate]:
    """The libraries that can go with a build. Of those that hold the same code only the best, unless `every`."""
    return [
        Candidate(partial._replace(cuda=toolkit.cuda, cudnn=numbers(cudnn.version)), build, toolkit, cudnn)
        for toolkit, cudnn in _library_pairs(catalog, catalog.builds.index(build), every)
    ]


def _distinct(libraries: list[Library], every: bool) -> list[Library]:
    first = {(library.code, library.glibc): library for library in reversed(libraries)}
    return libraries if every else [library for library in libraries if library in first.values()]


@functools.lru_cache(maxsize=256)
def _library_pairs(catalog: Catalog, index: int, every: bool) -> list[tuple[Library, Library]]:
    build = catalog.builds[index]
    if not build.code:
        return []
    if build.recipe == "wheels":
        toolkits, cudnns = (_distinct(allowed_wheels(catalog, build, kind), every) for kind in ("cublas", "cudnn"))
        return [(toolkit, cudnn) for toolkit in toolkits for cudnn in cudnns]
    shelf = [x for x in catalog.libraries if x.source == "conda" and x.platform == build.platform]
    names = catalog.file_versions(build.cuda)
    # The toolkit that it was built with, else the last one whose files have the same names.
    same = [x for x in shelf if x.kind == "cublas" and x.cuda >= build.cuda and catalog.file_versions(x.cuda) == names]
    pairs = []
    for toolkit in same[::-1] if every else list(dict.fromkeys(same[-1:] + same[:1])):
        cudnns = [x for x in shelf if x.kind == "cudnn" and made_for(x, toolkit.cuda)]
        cudnns = [x for x in cudnns if accepts_cudnn(build, numbers(x.version))]
        cudnns = [x for x in cudnns if build.source == "pypi" or numbers(x.version) >= build.cudnn]  # conda's own bound
        # The tested cuDNN, unless a later one unpacks several times faster. Those load the NVRTC of CUDA 11.2+.
        cudnns.sort(key=lambda x: (not (x.unpacks_fast and toolkit.cuda >= (11, 2)), numbers(x.version)))
        pairs += [(toolkit, cudnn) for cudnn in _distinct(cudnns, every)]
    return pairs
