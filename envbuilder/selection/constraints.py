"""What the user asks of a stack."""

from __future__ import annotations

import contextlib
import re
from typing import NamedTuple

from envbuilder.frameworks.tensorflow.names import TITLE
from envbuilder.model.errors import InputError
from envbuilder.model.kinds import Source
from envbuilder.model.specifiers import Bound, overlap
from envbuilder.model.versions import Numbers, parse_version, show

_SOURCE_SPELLINGS: dict[str, Source] = {"pypi": "pypi", "pip": "pypi", "conda": "conda", "conda-forge": "conda"}


class Constraints(NamedTuple):
    """An empty field leaves the choice to envbuilder."""

    releases: str = ""  # a specifier for the framework
    python: Numbers | None = None
    source: Source | None = None
    packages: tuple[Bound, ...] = ()  # the user's own packages
    pythons: str = ""  # a specifier, where a range of Pythons will do
    as_of: str = ""  # the day after which no release counts

    @classmethod
    def parse(cls, releases: str | None = None, python: str | None = None, source: str | None = None) -> Constraints:
        """Return the constraints that the user typed."""
        of_python = cls() if python is None else parse_python_or_range(python)
        return of_python._replace(
            releases="" if releases is None else parse_specifier(releases),
            source=None if source is None else parse_source(source),
        )

    def allows_python(self, python: Numbers) -> bool:
        """Return whether some patch of a minor version of Python will do."""
        if self.python and self.python[:2] != python[:2]:
            return False
        return not self.pythons or overlap(self.pythons, f"=={show(python[:2])}.*")

    def over(self, base: Constraints) -> Constraints:
        """Return these constraints, with those of `base` wherever these say nothing."""
        replaced = {(bound.name, bound.marker) for bound in self.packages}
        kept = tuple(bound for bound in base.packages if (bound.name, bound.marker) not in replaced)
        of_python = self if self.python or self.pythons else base
        return Constraints(
            releases=self.releases or base.releases,
            python=of_python.python,
            pythons=of_python.pythons,
            as_of=self.as_of or base.as_of,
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


def parse_python_or_range(text: str, where: str = "") -> Constraints:
    """Return the constraint for one Python, such as 3.11, or for a range, such as >=3.9,<3.12."""
    if not text.strip().startswith(tuple("<>=!~")):
        return Constraints(python=parse_python(text, where))

    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return Constraints(pythons=str(SpecifierSet(text)))
    except InvalidSpecifier:
        hint = "write it like 3.11 or '>=3.9,<3.12'"
        raise InputError(f"{text!r} is not a range of Python versions", where=where, hint=hint) from None


def parse_source(text: str, where: str = "") -> Source:
    if text.lower() not in _SOURCE_SPELLINGS:
        raise InputError(f"unknown source {text!r}", where=where, hint="choose pypi or conda")
    return _SOURCE_SPELLINGS[text.lower()]
