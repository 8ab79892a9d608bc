"""What verification found, kept for each kind of hardware that it ran on."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envbuilder.environment.layout import OWN_FOLDER, read_state, write_state
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.documents import Json
from envbuilder.model.steps import Step
from envbuilder.model.versions import show


class Hardware(NamedTuple):
    """All that a result depends on besides the build. Cards of one model are one kind, however many there are."""

    gpus: frozenset[str] = frozenset()
    driver: str | None = None
    max_cuda: str | None = None  # a forward-compatibility library raises it under the same driver

    @classmethod
    def of(cls, gpus: Sequence[Gpu], machine: Machine) -> Hardware:
        """The hardware of a run on these GPUs of `machine`; with none, the CPU."""
        if not gpus:
            return CPU
        driver = machine.driver.text if machine.driver else None
        return cls(frozenset(map(str, gpus)), driver, show(machine.max_cuda) if machine.max_cuda else None)

    def includes(self, other: Hardware) -> bool:
        """Whether `other` is this, or some of its GPUs under the same driver."""
        if CPU in (self, other):
            return self == other
        return (self.driver, self.max_cuda) == (other.driver, other.max_cuda) and self.gpus >= other.gpus

    def to_json(self) -> Json:
        return {"gpus": sorted(self.gpus), "driver": self.driver, "max_cuda": self.max_cuda}

    def __str__(self) -> str:
        return f"{' and '.join(sorted(self.gpus))}, driver {self.driver or 'unknown'}" if self.gpus else "the CPU"


CPU = Hardware()


class Proof(NamedTuple):
    """The result of one verification."""

    hardware: Hardware
    passed: bool
    steps: list[Step]

    @property
    def verifies_gpu(self) -> bool:
        return self.passed and self.hardware != CPU

    def speaks_for(self, hardware: Hardware) -> bool:
        """A pass holds for any of the GPUs that gave it. A failure holds wherever all of them are."""
        return self.hardware.includes(hardware) if self.passed else hardware.includes(self.hardware)


def _folder(prefix: Path) -> Path:
    return prefix / OWN_FOLDER / "proofs"


def read_proofs(prefix: Path) -> list[Proof]:
    """Newest first."""
    proofs = []
    for path in sorted(_folder(prefix).glob("*.json"), key=lambda path: path.stat().st_mtime_ns, reverse=True):
        stored = read_state(path) or {}
        with contextlib.suppress(KeyError, TypeError):  # a damaged proof proves nothing
            hardware = Hardware(frozenset(stored["gpus"]), stored["driver"], stored["max_cuda"])
            proofs.append(Proof(hardware, stored["passed"] is True, [Step.from_json(step) for step in stored["steps"]]))
    return proofs


def write_proof(prefix: Path, proof: Proof) -> None:
    """Each kind of hardware has a file of its own, so nodes that verify at the same time lose nothing."""
    hardware = proof.hardware.to_json()
    name = hashlib.sha256(repr(hardware).encode()).hexdigest()[:16]
    write_state(
        _folder(prefix) / f"{name}.json",
        hardware | {"passed": proof.passed, "steps": [step.to_json() for step in proof.steps]},
    )
