"""The one kind of result that every rule and check gives."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from envbuilder.model.codes import CODES, Cause
from envbuilder.model.documents import Json

Severity = Literal["error", "warning", "note"]
Verdict = Literal["ok", "unknown", "risky", "broken"]

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")  # the worst first
VERDICTS: tuple[Verdict, ...] = ("ok", "unknown", "risky", "broken")  # the best first


class RawFact(str):
    """A line of evidence in terms that only an expert knows. It is in the JSON, and is printed only on request."""

    __slots__ = ()


class Finding(NamedTuple):
    """Something that is wrong or worth knowing, and what to do about it."""

    code: str
    cause: Cause
    severity: Severity
    message: str
    fix: str
    evidence: tuple[str, ...] = ()

    def to_json(self) -> Json:
        return {**self._asdict(), "evidence": list(self.evidence)}


def finding(code: str, severity: Severity, message: str, fix: str = "", *evidence: str) -> Finding:
    """Return a finding with the cause that `CODES` gives its code. Empty evidence is left out."""
    return Finding(code, CODES[code].cause, severity, message, fix, tuple(filter(None, evidence)))


def findings_to_json(findings: Iterable[Finding]) -> list[Json]:
    return [item.to_json() for item in findings]


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [item for item in findings if item.severity == "error"]


def warnings_in(findings: Iterable[Finding]) -> list[Finding]:
    return [item for item in findings if item.severity == "warning"]


def without_repeated_notes(findings: Iterable[Finding]) -> list[Finding]:
    """Leave out the notes that were given before. One about the lock tells what this very command did to it."""
    return [item for item in findings if item.severity != "note" or item.cause == "lock"]


def without_notes(findings: Iterable[Finding]) -> list[Finding]:
    return [item for item in findings if item.severity != "note"]


def errors_as_warnings(findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings with each error made a warning, for work that goes ahead in spite of it."""
    return [item._replace(severity="warning") if item.severity == "error" else item for item in findings]


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Sort by severity and drop repeats. Findings of one severity keep their order."""
    return sorted(dict.fromkeys(findings), key=lambda item: SEVERITIES.index(item.severity))


def verdict(findings: Iterable[Finding]) -> Verdict:
    """Sum findings up in one word. What the catalogue does not know is never called ok."""
    found = list(findings)
    if errors_in(found):
        return "broken"
    if any(item.cause != "unknown" for item in warnings_in(found)):
        return "risky"
    if any(item.cause == "unknown" for item in found):
        return "unknown"
    return "ok"
