"""What verification found, kept for each kind of hardware that it ran on."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envbuilder.environment.layout import OWN_FOLDER, read_versioned, write_versioned
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.documents import Json
from envbuilder.model.findings import Finding, findings_to_json
from envbuilder.model.steps import Step
from envbuilder.model.versions import show


class Hardware(NamedTuple):
    """All that a result depends on besides the build. Cards of one model are one kind, however many there are."""

    gpus: frozenset[str] = frozenset()
    driver: str | None = None
    max_cuda: str | None = None  # a forward-compatibility library raises it under the same driver

    @classmethod
    def of(cls, gpus: Sequence[Gpu], machine: Machine) -> Hardware:
        """Return the hardware of a run on these GPUs of `machine`; with none, the CPU."""
        if not gpus:
            return CPU
        driver = machine.driver.text if machine.driver else None
        max_cuda = show(machine.max_cuda) if machine.max_cuda else None
        return cls(frozenset(map(str, gpus)), driver, max_cuda)

    @classmethod
    def from_json(cls, stored: Json) -> Hardware:
        return cls(frozenset(stored["gpus"]), stored["driver"], stored["max_cuda"])

    def includes(self, other: Hardware) -> bool:
        """Return whether `other` is this, or some of its GPUs under the same driver."""
        if CPU in (self, other):
            return self == other
        has_same_driver = self.driver == other.driver and self.max_cuda == other.max_cuda
        return has_same_driver and self.gpus >= other.gpus

    def to_json(self) -> Json:
        return {"gpus": sorted(self.gpus), "driver": self.driver, "max_cuda": self.max_cuda}

    def __str__(self) -> str:
        if not self.gpus:
            return "the CPU"
        return f"{' and '.join(sorted(self.gpus))}, driver {self.driver or 'unknown'}"


CPU = Hardware()


class Proof(NamedTuple):
    """The result of one verification."""

    hardware: Hardware
    passed: bool
    steps: list[Step]
    failed_imports: Sequence[Finding] = ()  # which are told again whenever the result is

    @classmethod
    def from_json(cls, stored: Json) -> Proof:
        steps = [Step.from_json(step) for step in stored["steps"]]
        rows = stored.get("failed_imports", [])
        failed_imports = [Finding(**row | {"evidence": tuple(row["evidence"])}) for row in rows]
        return cls(Hardware.from_json(stored), stored["passed"] is True, steps, failed_imports)

    def to_json(self) -> Json:
        return {
            **self.hardware.to_json(),
            "passed": self.passed,
            "steps": [step.to_json() for step in self.steps],
            "failed_imports": findings_to_json(self.failed_imports),
        }

    @property
    def verifies_gpu(self) -> bool:
        """Whether it is a pass on a GPU."""
        return self.passed and self.hardware != CPU

    def speaks_for(self, hardware: Hardware) -> bool:
        """Return whether this result holds on `hardware`.

        A pass holds for any of the GPUs that gave it. A failure holds wherever all of them are.
        """
        return self.hardware.includes(hardware) if self.passed else hardware.includes(self.hardware)


def _folder(prefix: Path) -> Path:
    return prefix / OWN_FOLDER / "proofs"


def read_proofs(prefix: Path) -> list[Proof]:
    """Read a build's proofs, newest first."""
    paths = sorted(_folder(prefix).glob("*.json"), key=lambda path: path.stat().st_mtime_ns, reverse=True)
    proofs = []
    for path in paths:
        stored = read_versioned(path) or {}
        with contextlib.suppress(KeyError, TypeError):  # a damaged proof proves nothing
            proofs.append(Proof.from_json(stored))
    return proofs


def forget_proofs(prefix: Path) -> None:
    """Delete a build's proofs, because it is about to change."""
    for path in _folder(prefix).glob("*.json"):
        path.unlink()


def write_proof(prefix: Path, proof: Proof) -> None:
    """Write a proof over the last one for its hardware.

    Each kind of hardware has a file of its own, so nodes that verify at the same time lose nothing.
    """
    hardware_id = hashlib.sha256(repr(proof.hardware.to_json()).encode()).hexdigest()[:16]
    write_versioned(_folder(prefix) / f"{hardware_id}.json", proof.to_json())
