"""The extra packages that users ask for: checked once here, so that no later step can take one for an option."""

from __future__ import annotations

import functools
import re
from pathlib import PureWindowsPath
from typing import NamedTuple
from urllib.parse import unquote

from envbuilder.model.errors import CredentialError, InputError
from envbuilder.model.redact import Address, holds_credential
from envbuilder.model.specifiers import Bound, both, normalise


class UserRequirement(NamedTuple):
    """A package that the user asks for."""

    text: str
    name: str = ""  # empty for a path, or an address without a name
    specifier: str = ""
    path: str = ""  # as written, relative to the project
    editable: bool = False
    marker: str = ""
    url: str = ""
    extras: frozenset[str] = frozenset()

    @property
    def bound(self) -> Bound:
        return Bound(self.name, self.specifier, self.marker)


def _one_line(text: str, where: str) -> str:
    if not text.strip() or len(text) > 2000 or not text.replace("\t", " ").isprintable():
        raise InputError(f"{text[:80]!r} is not a package", where=where, hint="give one package, on one line")
    if holds_credential(text):
        raise CredentialError(
            "a package's address holds a credential", where=where, hint="keep it in .netrc or git's helper"
        )
    return text.strip()


@functools.cache
def parse_pip(text: str, where: str = "") -> UserRequirement:
    """A requirement, a git or archive address, or a local path, which -e makes editable."""
    text = _one_line(text, where)
    editable = re.match(r"(-e|--editable)[ =]+", text)
    rest = text[editable.end() :] if editable else text
    if "${" in rest or " #" in rest or " -" in rest.partition(";")[0] or rest.endswith("\\"):
        raise InputError(f"{text!r} is not a package", where=where, hint="leave out options, comments and variables")
    if re.match(r"\.|/|~|[A-Za-z]:[\\/]|file:|[^:]*@ *file:", rest) or re.fullmatch(r"[^:@]+\.(whl|tar\.gz)", rest):
        if re.match(r"/|~|[A-Za-z]:[\\/]|(.*@ *)?file:", rest):
            raise InputError(
                f"{rest!r} is an absolute path", where=where, hint="write it relative to the project: ./lib"
            )
        return UserRequirement(
            "-e " * bool(editable) + rest, path=re.sub(r"\[[\w, -]*\]$", "", rest), editable=bool(editable)
        )
    if re.fullmatch(r"(git\+\w+|https?)://\S+", rest):
        return UserRequirement(rest, url=rest)
    return parse_named(text, where)


def parse_named(text: str, where: str = "") -> UserRequirement:
    """A requirement in the standard form, which starts with the package's name."""
    from packaging.requirements import Requirement

    try:
        parsed = Requirement(text)
    except (ValueError, RecursionError):
        hint = "write it like pandas, 'pandas>=2', '-e .', ./lib or 'name @ git+https://example.org/repo@v1'"
        raise InputError(f"{text!r} is not a package", where=where, hint=hint) from None
    name, extras = normalise(parsed.name), frozenset(map(normalise, parsed.extras))
    return UserRequirement(
        text, name, str(parsed.specifier), marker=str(parsed.marker or ""), url=parsed.url or "", extras=extras
    )


def with_wheel_version(requirement: UserRequirement) -> UserRequirement:
    """Fill in the name and version of a requirement that points at a wheel, from the wheel's file name."""
    from packaging.utils import InvalidWheelFilename, parse_wheel_filename

    place = unquote(Address.parse(requirement.url).path) if requirement.url else requirement.path
    try:
        name, version, _, _ = parse_wheel_filename(PureWindowsPath(place).name)  # which takes either slash
    except InvalidWheelFilename:
        return requirement
    return requirement._replace(name=name, specifier=f"=={version.public}")


def narrowed(requirement: UserRequirement, specifier: str = "", marker: str = "") -> UserRequirement:
    """A named requirement from an index that must also meet `specifier`, and holds only where `marker` does too."""
    from packaging.specifiers import SpecifierSet

    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    markers = list(dict.fromkeys(filter(None, [requirement.marker, marker])))
    condition = " and ".join(f"({each})" for each in markers) if len(markers) > 1 else "".join(markers)
    clauses = sorted({str(clause) for clause in SpecifierSet(both(requirement.specifier, specifier))})
    text = requirement.name + extras + ",".join(clauses)
    return parse_named(f"{text}; {condition}" if condition else text)


def parse_conda(text: str, where: str = "") -> UserRequirement:
    text = _one_line(text, where)
    found = re.fullmatch(r"(?:[\w-]+::)?(\w[\w.-]*)((?:[ =<>!~][\w .,*+|=<>!~]*)?)", text, re.ASCII)
    if not found:
        raise InputError(f"{text!r} is not a conda package", where=where, hint="write it like ffmpeg or 'ffmpeg>=6'")
    return UserRequirement(text, found[1].lower(), _as_specifier(found[2]))


def _as_specifier(constraint: str) -> str:
    """conda's version constraint as pip would write it; empty where it has no such form."""
    constraint = re.sub(r"(?<=[=<>,]) +| +(?=,)", "", constraint.strip())
    if exact := re.fullmatch(r"(={0,2})(\d+(?:\.\d+)*)(\.?\*)?([= ]\S+)?", constraint):
        return f"=={exact[2]}" + (".*" if exact[3] or (exact[1] != "==" and not exact[4]) else "")
    return constraint if re.fullmatch(r"((>=|<=|<|>|!=)\d+(\.\d+)*(,|$))+", constraint) else ""
