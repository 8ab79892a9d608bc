"""One build of an environment, and its record."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from envbuilder.environment.layout import OWN_FOLDER, lock_copy_of, python_of, read_versioned, write_versioned
from envbuilder.environment.proofs import CPU, Hardware, Proof, read_proofs
from envbuilder.locking.content import have_same_content
from envbuilder.locking.facts import ONLY_GROUP, DependencyChoice
from envbuilder.locking.folder import Texts
from envbuilder.locking.lockfile import Lock
from envbuilder.model.documents import Json
from envbuilder.model.kinds import Platform
from envbuilder.model.stack import PartialStack
from envbuilder.model.steps import Step
from envbuilder.system.textio import read_project_file


class Pending(NamedTuple):
    """The files that `create` would have saved. They wait with a failed build, in case it passes later."""

    manifest: str
    locks: Texts
    manifest_before: str
    locks_before: Texts | None  # release 1 did not keep these

    @classmethod
    def from_json(cls, stored: Json) -> Pending:
        return cls(
            manifest=stored["manifest"],
            locks=stored["locks"],
            manifest_before=stored["was"],
            locks_before=stored.get("locks_were"),
        )

    def to_json(self) -> Json:
        return {
            "manifest": self.manifest,
            "locks": self.locks,
            "was": self.manifest_before,
            "locks_were": self.locks_before,
        }


class Release1Result(NamedTuple):
    """The one result that release 1 kept in a record, without its hardware. It still reads these keys, so they stay."""

    status: Literal["unverified", "verified", "failed"] = "unverified"
    gpu_verified: bool = False
    steps: tuple[Step, ...] = ()

    @classmethod
    def from_json(cls, stored: Json) -> Release1Result:
        return cls(stored["status"], stored["gpu_verified"], tuple(map(Step.from_json, stored["steps"])))

    def to_json(self) -> Json:
        steps = [step.to_json() for step in self.steps]
        return {"status": self.status, "gpu_verified": self.gpu_verified, "steps": steps}

    def as_proof(self) -> Proof | None:
        """Return it as a proof, if it was on the CPU. One from a GPU does not say which, so it proves nothing."""
        is_on_cpu = any(step.name == "devices" and step.status == "skipped" for step in self.steps)
        return Proof(CPU, self.status == "verified", list(self.steps)) if is_on_cpu else None


@dataclass
class Record:
    """What a build was made from."""

    lock_digest: str
    stack: PartialStack
    platform: Platform
    variables: dict[str, str]
    local_code: dict[str, str] | None  # a fingerprint of each local package's source; release 1 took none
    groups: list[str] = field(default_factory=lambda: [ONLY_GROUP])  # all that its set of locks has
    published: bool = False
    pending: Pending | None = None
    release_1_result: Release1Result = field(default_factory=Release1Result)
    choice: DependencyChoice = field(default_factory=DependencyChoice)  # of the lock's dependency groups

    @classmethod
    def from_json(cls, stored: Json) -> Record:
        return cls(
            lock_digest=stored["lock"],
            stack=PartialStack.from_pins(stored["pins"], stored["source"], stored.get("cpu_only", False)),
            platform=stored["platform"],
            variables=stored["variables"],
            local_code=stored.get("local_code"),
            groups=stored.get("groups", [ONLY_GROUP]),
            published=stored.get("published", False),
            pending=Pending.from_json(stored["pending"]) if stored.get("pending") else None,
            release_1_result=Release1Result.from_json(stored),
            choice=DependencyChoice.from_json(stored.get("dependency_groups", {})),
        )

    def to_json(self) -> Json:
        return {
            "lock": self.lock_digest,
            "pins": self.stack.pins(),
            "source": self.stack.source,
            "cpu_only": self.stack.is_cpu_only,
            "platform": self.platform,
            "variables": self.variables,
            "local_code": self.local_code,
            "groups": self.groups,
            "dependency_groups": self.choice.to_json(),
            "published": self.published,
            "pending": self.pending.to_json() if self.pending else None,
            **self.release_1_result.to_json(),
        }


def record_path(prefix: Path) -> Path:
    """Return a build's record file. It is written last and deleted first, so a prefix without one is not whole."""
    return prefix / OWN_FOLDER / "record.json"


class Generation:
    """One whole installed prefix. A moved one lies elsewhere than it was built, and so cannot be used."""

    def __init__(self, prefix: Path, record: Record, is_moved: bool = False) -> None:
        self.prefix = prefix
        self.record = record
        self.is_moved = is_moved

    @classmethod
    def read(cls, prefix: Path, is_moved: bool = False) -> Generation | None:
        """Read the build at `prefix`; None if there is no whole one."""
        stored = read_versioned(record_path(prefix))
        if not stored or not python_of(prefix).exists() or not lock_copy_of(prefix).exists():
            return None
        try:
            return cls(prefix, Record.from_json(stored), is_moved)
        except (KeyError, TypeError):
            return None

    def save(self) -> None:
        """Write its record."""
        write_versioned(record_path(self.prefix), self.record.to_json())

    @property
    def stack(self) -> PartialStack:
        return self.record.stack

    @functools.cached_property
    def lock(self) -> Lock:
        """The lock that it was installed from, without the dependency groups that were left out."""
        path = lock_copy_of(self.prefix)
        return Lock(read_project_file(path), path, self.record.platform, self.record.choice)

    def is_made_from(self, lock: Lock) -> bool:
        """Return whether it was installed from this lock, in whatever layout."""
        if lock.digest == self.record.lock_digest:
            return True
        return have_same_content(lock.text, read_project_file(lock_copy_of(self.prefix)))

    def proofs(self) -> list[Proof]:
        """Return the result of each verification that is remembered, newest first."""
        proofs = read_proofs(self.prefix)
        if oldest := self.record.release_1_result.as_proof():
            proofs.append(oldest)
        return proofs

    def proof_for(self, hardware: Hardware) -> Proof | None:
        """Return the newest result that holds for this hardware."""
        return next((proof for proof in self.proofs() if proof.speaks_for(hardware)), None)

    def proof_to_report(self, hardware: Hardware) -> Proof | None:
        """Return the result to report on this hardware: its own, or else the CPU's."""
        return self.proof_for(hardware) or self.proof_for(CPU)

    def verified_on(self) -> list[Hardware]:
        """Return every kind of GPU machine on which it has passed."""
        return [proof.hardware for proof in self.proofs() if proof.verifies_gpu]
