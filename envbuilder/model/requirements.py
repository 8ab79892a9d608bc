"""The extra packages that users ask for: checked once here, so that no later step can take one for an option."""

import functools
import os
import re
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from urllib.parse import unquote

from envbuilder.model.errors import CredentialError, InputError
from envbuilder.model.redact import Address, holds_credential
from envbuilder.model.specifiers import PLAIN_NAME, Bound, both, normalise

_MAX_LENGTH = 2000
_QUOTED_LENGTH = 80  # how much of a refused text a message repeats

_EDITABLE_OPTION = r"(-e|--editable)[ =]+"
_ROOT = r"/|~|[A-Za-z]:[\\/]"  # of a filesystem, a home or a Windows drive
_PATH_START = rf"\.|{_ROOT}|file:|[^:]*@ *file:"
_ABSOLUTE_PATH_START = rf"{_ROOT}|(.*@ *)?file:"
_ARCHIVE_PATH = r"[^:@]+\.(whl|tar\.gz)"
_TRAILING_EXTRAS = r"\[[\w, -]*\]$"
_BARE_ADDRESS = r"(git\+\w+|https?)://\S+"

_CONDA_PACKAGE = (
    r"(?:[\w-]+::)?"  # a channel
    r"(?P<name>\w[\w.-]*)"
    r"(?P<constraint>(?:[ =<>!~][\w .,*+|=<>!~]*)?)"
)
_SPACE_INSIDE_CONSTRAINT = r"(?<=[=<>,]) +| +(?=,)"
_RELEASE = r"\d+(?:\.\d+)*"
_SUFFIX = r"(?:a|b|rc|\.post)\d+"
_CONDA_PIN = rf"(?P<operator>={{0,2}})(?P<version>{_RELEASE})(?:(?P<suffix>{_SUFFIX})|(?P<wildcard>\.?\*))?"
_CONDA_BUILD = r"(?P<build>[= ]\S+)?"
_COMPARISON = rf"(?:>=|<=|<|>|!=){_RELEASE}(?:{_SUFFIX})?|~=\d+\.{_RELEASE}|!={_RELEASE}\.\*"
_COMPARISONS = rf"(?P<comparisons>(?:{_COMPARISON})(?:,(?:{_COMPARISON}))*),?"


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
        """The versions that it allows, and where."""
        return Bound(self.name, self.specifier, self.marker)

    @property
    def identity(self) -> tuple[str, str]:
        """What two lines for the same requirement share. Under different markers, they are different ones."""
        return self.name or self.text, self.marker


def _checked_line(text: str, where: str) -> str:
    """Return `text` stripped, after refusing all but one printable line without a credential."""
    if not text.strip() or len(text) > _MAX_LENGTH or not text.replace("\t", " ").isprintable():
        problem = f"{text[:_QUOTED_LENGTH]!r} is not a package"
        raise InputError(problem, where=where, hint="give one package, on one line")
    if holds_credential(text):
        hint = "keep it in .netrc or git's helper"
        raise CredentialError("a package's address holds a credential", where=where, hint=hint)
    return text.strip()


@functools.cache
def parse_pip(text: str, where: str = "") -> UserRequirement:
    """Parse a requirement, a git or archive address, or a local path, which -e makes editable."""
    text = _checked_line(text, where)
    editable_option = re.match(_EDITABLE_OPTION, text)
    rest = text[editable_option.end() :] if editable_option else text
    if _has_requirements_file_syntax(rest):
        raise InputError(f"{text!r} is not a package", where=where, hint="leave out options, comments and variables")
    if re.match(_PATH_START, rest) or re.fullmatch(_ARCHIVE_PATH, rest):
        return _parse_path(rest, where, editable=editable_option is not None)
    if re.fullmatch(_BARE_ADDRESS, rest):
        return UserRequirement(rest, url=rest)
    return parse_named(text, where)


def _has_requirements_file_syntax(text: str) -> bool:
    """Return whether `text` has a variable, a comment, an option or a continued line, all of which uv would obey."""
    before_marker, _, _ = text.partition(";")
    return "${" in text or " #" in text or " -" in before_marker or text.endswith("\\")


def _parse_path(written: str, where: str, *, editable: bool) -> UserRequirement:
    if re.match(_ABSOLUTE_PATH_START, written):
        hint = "write it relative to the project: ./lib"
        raise InputError(f"{written!r} is an absolute path", where=where, hint=hint)
    text = f"-e {written}" if editable else written
    return UserRequirement(text, path=re.sub(_TRAILING_EXTRAS, "", written), editable=editable)


def as_local_path(path: Path, root: Path) -> str:
    """Return `path` relative to `root`, starting with a dot so that pip does not take it for a package's name."""
    relative = Path(os.path.relpath(path, root)).as_posix()
    return relative if relative.startswith(".") else f"./{relative}"


def parse_named(text: str, where: str = "") -> UserRequirement:
    """Parse a requirement in the standard form, which starts with the package's name."""
    if re.fullmatch(PLAIN_NAME, text):
        return UserRequirement(text, name=text)
    from packaging.requirements import Requirement

    try:
        parsed = Requirement(text)
    except (ValueError, RecursionError):
        hint = "write it like pandas, 'pandas>=2', '-e .', ./lib or 'name @ git+https://example.org/repo@v1'"
        raise InputError(f"{text!r} is not a package", where=where, hint=hint) from None
    return UserRequirement(
        text,
        name=normalise(parsed.name),
        specifier=str(parsed.specifier),
        marker=str(parsed.marker or ""),
        url=parsed.url or "",
        extras=frozenset(map(normalise, parsed.extras)),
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
    """Return a named requirement that must also meet `specifier`, and holds only where `marker` does too."""
    from packaging.specifiers import SpecifierSet

    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    clauses = sorted({str(clause) for clause in SpecifierSet(both(requirement.specifier, specifier))})
    text = requirement.name + extras + ",".join(clauses)
    if condition := _both_markers(requirement.marker, marker):
        text += f"; {condition}"
    return parse_named(text)


def _both_markers(first: str, second: str) -> str:
    if first and second and first != second:
        return f"({first}) and ({second})"
    return first or second


def parse_conda(text: str, where: str = "") -> UserRequirement:
    """Parse a conda package, with or without a channel and a version."""
    text = _checked_line(text, where)
    found = re.fullmatch(_CONDA_PACKAGE, text, re.ASCII)
    if not found:
        raise InputError(f"{text!r} is not a conda package", where=where, hint="write it like ffmpeg or 'ffmpeg>=6'")
    return UserRequirement(text, found["name"].lower(), _as_specifier(found["constraint"]))


def _as_specifier(constraint: str) -> str:
    """Return conda's version constraint as pip would write it; empty where it has no such form."""
    constraint = re.sub(_SPACE_INSIDE_CONSTRAINT, "", constraint.strip())
    if pin := re.fullmatch(_CONDA_PIN + _CONDA_BUILD, constraint):
        if pin["suffix"]:
            return f"=={pin['version']}{pin['suffix']}"
        # To conda, =1.2 means any 1.2.x. Only == or a build string makes it exact.
        is_exact = not pin["wildcard"] and (pin["operator"] == "==" or pin["build"] is not None)
        return f"=={pin['version']}" if is_exact else f"=={pin['version']}.*"
    found = re.fullmatch(_COMPARISONS + _CONDA_BUILD, constraint)
    return found["comparisons"] if found else ""


def with_specifier(requirement: UserRequirement, specifier: str) -> UserRequirement:
    """Return a named pip requirement with `specifier` in place of its own versions or address."""
    return narrowed(requirement._replace(specifier=""), specifier)
