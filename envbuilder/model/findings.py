"""The one kind of result that every rule and check gives."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from envbuilder.model.codes import CODES

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


class Finding(NamedTuple):
    code: str
    cause: str
    severity: Severity
    message: str
    fix: str
    evidence: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "evidence": list(self.evidence)}


def finding(code: str, severity: Severity, message: str, fix: str = "", *evidence: str) -> Finding:
    return Finding(code, CODES[code][0], severity, message, fix, tuple(filter(None, evidence)))


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [item for item in findings if item.severity == "error"]


def errors_as_warnings(findings: Iterable[Finding]) -> list[Finding]:
    """With errors as warnings, for work that goes ahead in spite of them."""
    return [item._replace(severity="warning") if item.severity == "error" else item for item in findings]


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Without repeats, and otherwise in the order given."""
    return sorted(dict.fromkeys(findings), key=lambda item: SEVERITIES.index(item.severity))


def verdict(findings: Iterable[Finding]) -> str:
    found = list(findings)
    if errors_in(found):
        return "broken"
    if any(item.severity == "warning" and item.cause != "unknown" for item in found):
        return "risky"
    return "unknown" if any(item.cause == "unknown" for item in found) else "ok"
