"""What the user asks of a stack."""

from __future__ import annotations

import contextlib
import re
from typing import NamedTuple

from envbuilder.frameworks.tensorflow.names import TITLE
from envbuilder.model.errors import InputError
from envbuilder.model.kinds import Source
from envbuilder.model.specifiers import Bound
from envbuilder.model.versions import Numbers, parse_version

_SOURCE_SPELLINGS: dict[str, Source] = {"pypi": "pypi", "pip": "pypi", "conda": "conda", "conda-forge": "conda"}


class Constraints(NamedTuple):
    """An empty field leaves the choice to envbuilder."""

    releases: str = ""  # a specifier for the framework
    python: Numbers | None = None
    source: Source | None = None
    packages: tuple[Bound, ...] = ()  # on the user's own packages

    @classmethod
    def parse(cls, releases: str | None = None, python: str | None = None, source: str | None = None) -> Constraints:
        """Return the constraints that the user typed."""
        return cls(
            releases="" if releases is None else parse_specifier(releases),
            python=None if python is None else parse_python(python),
            source=None if source is None else parse_source(source),
        )

    def over(self, base: Constraints) -> Constraints:
        """Return these constraints, with those of `base` wherever these say nothing."""
        replaced = {(bound.name, bound.marker) for bound in self.packages}
        kept = tuple(bound for bound in base.packages if (bound.name, bound.marker) not in replaced)
        return Constraints(
            releases=self.releases or base.releases,
            python=self.python or base.python,
            source=self.source or base.source,
            packages=kept + self.packages,
        )


def parse_specifier(text: str, where: str = "") -> str:
    """Return the specifier for a range of releases as people type it. A bare "2.10" means any 2.10 release."""
    text = "".join(text.split()).lower()
    if series := re.fullmatch(r"(?:=|v)?(\d+(?:\.\d+)?)(?:\.[x*])?", text, re.ASCII):
        return f"=={series[1]}.*"

    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    is_one_release = re.match(r"[=v]?\d", text)
    specifier = f"=={text.lstrip('=v')}" if is_one_release else text
    with contextlib.suppress(InvalidSpecifier):
        if specifier:
            return str(SpecifierSet(specifier))
    raise InputError(f"{text!r} is not a {TITLE} version", where=where, hint="write it like 2.10 or '>=2.15,<2.20'")


def parse_python(text: str, where: str = "") -> Numbers:
    version = parse_version(text, "Python", "3.11", where)
    if len(version) not in (2, 3):
        raise InputError(f"{text!r} is not a Python version", where=where, hint="write it like 3.11")
    return version


def parse_source(text: str, where: str = "") -> Source:
    if text.lower() not in _SOURCE_SPELLINGS:
        raise InputError(f"unknown source {text!r}", where=where, hint="choose pypi or conda")
    return _SOURCE_SPELLINGS[text.lower()]
