"""What the user asks of one framework, as it is typed."""

import contextlib
import re
from typing import NamedTuple

from envbuilder.model.errors import InputError, did_you_mean
from envbuilder.model.kinds import CPU_VARIANT, DEFAULT_FRAMEWORK, FRAMEWORKS, TITLES, Framework

_OTHER_SPELLINGS: dict[str, Framework] = {"tf": "tensorflow", "pytorch": "torch"}
_VARIANTS: dict[Framework, str] = {"torch": rf"{CPU_VARIANT}|cu\d{{3}}", "jax": CPU_VARIANT}
_EXAMPLES: dict[Framework, str] = {
    "tensorflow": "2.10 or '>=2.15,<2.20'",
    "torch": "2.7, '>=2.4,<2.8', 2.14+cu126 or cpu",
    "jax": "0.6, '>=0.5,<0.8' or cpu",
}


class Wish(NamedTuple):
    """An empty field leaves the choice to envbuilder."""

    releases: str = ""  # a specifier
    variant: str = ""


def parse_framework(text: str, where: str = "") -> Framework:
    spellings = {str(name): name for name in FRAMEWORKS} | _OTHER_SPELLINGS
    spelling = text.strip().lower()
    if spelling not in spellings:
        hint = did_you_mean(spelling, FRAMEWORKS, f"choose among {', '.join(FRAMEWORKS)}")
        raise InputError(f"unknown framework {text!r}", where=where, hint=hint)
    return spellings[spelling]


def parse_wish(framework: Framework, text: str, where: str = "") -> Wish:
    """Parse a range of releases, a variant such as cu126, or both with a plus between them."""
    if framework in _VARIANTS:
        with_variant = rf"(?:(?P<releases>[^+]*)\+)?(?P<variant>{_VARIANTS[framework]})"
        if found := re.fullmatch(with_variant, "".join(text.split()).lower(), re.ASCII):
            releases = parse_specifier(found["releases"], where, framework) if found["releases"] else ""
            return Wish(releases, found["variant"])
        if "+" in text:
            raise _not_a_version(framework, text, where)
    return Wish(parse_specifier(text, where, framework))


def parse_specifier(text: str, where: str = "", framework: Framework = DEFAULT_FRAMEWORK) -> str:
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
    raise _not_a_version(framework, text, where)


def _not_a_version(framework: Framework, text: str, where: str) -> InputError:
    hint = f"write it like {_EXAMPLES[framework]}"
    return InputError(f"{text!r} is not a {TITLES[framework]} version", where=where, hint=hint)
