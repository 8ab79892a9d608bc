"""Load the known messages, and find them in a text."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from envbuilder.frameworks.memory import shortage_fix
from envbuilder.frameworks.tensorflow.logs import SIGNATURES_FILE
from envbuilder.model.codes import Cause
from envbuilder.model.findings import Finding, Severity
from envbuilder.model.kinds import TITLES, Framework
from envbuilder.system.pasted import Pasted, squash
from envbuilder.system.textio import package_toml

_MEMORY_FIX_MARK = "@memory"
_GAP_MARK = "..."
_GAP = ".{0,200}?"
_MOST_LINES = 3


class Signature(NamedTuple):
    """A known message and what it means. The head of the data file explains the fields."""

    code: str
    cause: Cause
    phrases: Sequence[str]
    message: str
    fix: str = "none needed"
    weight: int = 0
    explained_by: Sequence[str] = ()
    also: Sequence[str] = ()
    unless: Sequence[str] = ()
    on_gpu: bool = False
    soft: bool = False
    settle: str = ""
    about: str = ""
    other_fix: str = ""

    @property
    def is_harmless(self) -> bool:
        return self.cause == "harmless-warning"

    def worded_for(self, frameworks: Sequence[Framework]) -> "Signature":
        """Return it for a log of these frameworks. Without TensorFlow, one that they print too is about the first."""
        if "tensorflow" in frameworks or not self.other_fix:
            return self
        fix = shortage_fix(frameworks) if self.other_fix == _MEMORY_FIX_MARK else self.other_fix
        message, settle = (
            text.replace(TITLES["tensorflow"], TITLES[frameworks[0]]) for text in (self.message, self.settle)
        )
        return self._replace(message=message, fix=fix, settle=settle)

    def finding(self, severity: Severity, evidence: Sequence[str]) -> Finding:
        """Return the signature as a finding, with what would settle the matter after its fix."""
        fix = f"{self.fix}\nwhat would settle it: {self.settle}" if self.settle else self.fix
        return Finding(self.code, self.cause, severity, self.message, fix, tuple(evidence))


class Sighting(NamedTuple):
    """A signature that a text shows, with a few of the lines that show it."""

    signature: Signature
    lines: list[str]


@functools.cache
def signatures() -> list[Signature]:
    """Return every known message, in the order of the data file."""
    rows = package_toml(SIGNATURES_FILE)["signature"]
    on_memory = {"fix": shortage_fix(["tensorflow"]), "other_fix": _MEMORY_FIX_MARK}
    return [Signature(**row | on_memory if row.get("fix") == _MEMORY_FIX_MARK else row) for row in rows]


def phrase_pieces(phrase: str) -> list[str]:
    """Return the squashed parts of a phrase, between which other text may stand."""
    return [squash(piece) for piece in phrase.split(_GAP_MARK)]


def phrase_spans(phrases: Sequence[str], flat: str) -> list[tuple[int, int]]:
    """Return where each phrase first stands in a squashed text, in the order of the text."""
    spans = []
    for phrase in phrases:
        pieces = phrase_pieces(phrase)
        if pieces[0] not in flat:  # far cheaper than compiling a pattern for every phrase
            continue
        if found := re.search(_GAP.join(map(re.escape, pieces)), flat):
            spans.append(found.span())
    return sorted(spans)


def sightings_in(pasted: Pasted) -> list[Sighting]:
    """Return each signature that the text shows and does not cancel."""
    found = []
    for signature in signatures():
        spans = phrase_spans(signature.phrases, pasted.flat)
        if spans and not phrase_spans(signature.unless, pasted.flat):
            lines = list(dict.fromkeys(pasted.quote(*span) for span in spans))
            found.append(Sighting(signature, lines[:_MOST_LINES]))
    return found
