"""What `create`, `install` and `verify` report."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envbuilder.model.findings import Finding, errors_in
from envbuilder.selection.stack import Stack


@dataclass
class Outcome:
    name: str
    prefix: Path
    stack: Stack
    gpu_verified: bool = False
    steps: list[dict[str, str]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    changed: bool = True
    files: list[Path] = field(default_factory=list)
    log: Path | None = None
    reason: str = ""  # why this stack
    # With several lock groups or node kinds, the outcome of each.
    parts: dict[str, Outcome] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return any(step["status"] == "failed" for step in self.steps) or bool(errors_in(self.findings))

    @property
    def has_run(self) -> bool:
        return any(step["status"] != "skipped" for step in self.steps)

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "prefix": str(self.prefix),
            "pins": self.stack.pins(),
            "source": self.stack.source,
            "gpu_verified": self.gpu_verified,
            "steps": self.steps,
            "changed": self.changed,
            "files": [str(path) for path in self.files],
            "log": self.log and str(self.log),
            "parts": {name: part.to_json() for name, part in self.parts.items()},
            "findings": [item.to_json() for item in self.findings],
        }


def combine(parts: dict[str, Outcome]) -> Outcome:
    """One outcome that is as bad as the worst."""
    worst = next((part for part in parts.values() if part.failed), next(iter(parts.values())))
    if len(parts) == 1:
        return worst
    return Outcome(
        worst.name,
        worst.prefix,
        worst.stack,
        all(part.gpu_verified for part in parts.values()),
        worst.steps,
        list(dict.fromkeys(item for part in parts.values() for item in part.findings)),
        any(part.changed for part in parts.values()),
        log=worst.log,
        parts=parts,
    )
