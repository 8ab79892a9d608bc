"""Every failure that envbuilder expects: what went wrong, where, and what to do next."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from envbuilder.redact import redact

if TYPE_CHECKING:
    from envbuilder.findings import Finding


class EnvbuilderError(Exception):
    """The root of envbuilder's errors. Credentials are removed here, so that no caller has to remember."""

    exit_code = 1

    def __init__(self, problem: str, *, where: str = "", hint: str = "", findings: Sequence[Finding] = ()) -> None:
        super().__init__(redact(f"{where}: {problem}" if where else problem))
        self.hint = redact(hint)
        self.findings = tuple(findings)


class InputError(EnvbuilderError):
    """An argument or a file of the user's cannot be understood."""

    exit_code = 2


def did_you_mean(word: str, known: Iterable[str], otherwise: str = "") -> str:
    import difflib

    close = difflib.get_close_matches(word, list(known), n=3)
    return f"did you mean {' or '.join(map(repr, close))}?" if close else otherwise
