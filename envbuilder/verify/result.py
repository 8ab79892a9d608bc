"""What `create`, `install` and `verify` report."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from envbuilder.environment.installation import Installation
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.documents import Json
from envbuilder.model.findings import Finding, errors_in, findings_to_json
from envbuilder.model.stack import PartialStack
from envbuilder.model.steps import IMPORTS, Step

_GPU_NOT_VERIFIED = 3  # the exit code


@dataclass
class Outcome:
    """The state of an environment after a command has built or verified it."""

    name: str
    prefix: Path
    stack: PartialStack
    gpu_verified: bool = False
    steps: list[Step] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    changed: bool = True
    files: list[Path] = field(default_factory=list)
    log: Path | None = None  # of the verification, if one ran now
    gpus: list[Gpu] = field(default_factory=list)  # that it ran on
    chosen_for: list[Machine] = field(default_factory=list)  # the targets, if the stack was chosen now
    link: Path | None = None  # in the project, for editors
    # With several lock groups or node kinds, the outcome of each.
    parts: dict[str, Outcome] = field(default_factory=dict)

    @classmethod
    def of(cls, installation: Installation, steps: list[Step], findings: list[Finding]) -> Outcome:
        return cls(installation.name, installation.path, installation.stack, steps=steps, findings=findings)

    @property
    def failed(self) -> bool:
        return any(step.status == "failed" for step in self.steps) or bool(errors_in(self.findings))

    @property
    def has_failed_imports(self) -> bool:
        return any(step.name == IMPORTS and step.status == "warning" for step in self.steps)

    @property
    def has_run(self) -> bool:
        return any(step.status != "skipped" for step in self.steps)

    def exit_code(self, needs_gpu: bool = False) -> int:
        if self.failed:
            return 1
        return _GPU_NOT_VERIFIED if needs_gpu and not self.gpu_verified else 0

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "prefix": str(self.prefix),
            "link": str(self.link) if self.link else None,
            "pins": self.stack.pins(),
            "source": self.stack.source,
            "gpu_verified": self.gpu_verified,
            "steps": [step.to_json() for step in self.steps],
            "changed": self.changed,
            "files": [str(path) for path in self.files],
            "log": str(self.log) if self.log else None,
            "parts": {name: part.to_json() for name, part in self.parts.items()},
            "findings": findings_to_json(self.findings),
        }


def combine(parts: dict[str, Outcome]) -> Outcome:
    """Return one outcome that is as bad as the worst of `parts`."""
    outcomes = list(parts.values())
    worst = max(outcomes, key=lambda outcome: (outcome.failed, outcome.has_failed_imports))
    if len(outcomes) == 1:
        return worst
    return Outcome(
        name=worst.name,
        prefix=worst.prefix,
        stack=worst.stack,
        gpu_verified=all(outcome.gpu_verified for outcome in outcomes),
        steps=worst.steps,
        findings=list(dict.fromkeys(item for outcome in outcomes for item in outcome.findings)),
        changed=any(outcome.changed for outcome in outcomes),
        log=worst.log,
        parts=parts,
    )
