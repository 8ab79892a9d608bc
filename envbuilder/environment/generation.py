"""One build of an environment, and its record."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from envbuilder.environment.layout import OWN_FOLDER, lock_copy_of, python_of, read_state, write_state
from envbuilder.environment.proofs import CPU, Hardware, Proof, read_proofs
from envbuilder.locking.content import have_same_content
from envbuilder.locking.lockfile import Lock
from envbuilder.model.documents import Json
from envbuilder.model.kinds import Platform
from envbuilder.model.stack import PartialStack
from envbuilder.model.steps import Step
from envbuilder.system.textio import read_project_file


class Pending(NamedTuple):
    """The files that `create` would have saved. They wait with a failed build, in case it passes later."""

    manifest: str
    locks: dict[str, str]
    manifest_before: str
    locks_before: dict[str, str] | None  # release 1 did not keep these

    @classmethod
    def from_json(cls, stored: Json) -> Pending:
        return cls(stored["manifest"], stored["locks"], stored["was"], stored.get("locks_were"))

    def to_json(self) -> Json:
        before = {"was": self.manifest_before, "locks_were": self.locks_before}
        return {"manifest": self.manifest, "locks": self.locks, **before}


@dataclass
class Record:
    """What a build was made from."""

    lock_digest: str
    stack: PartialStack
    platform: Platform
    variables: dict[str, str]
    local_code: dict[str, str] | None  # a fingerprint of each local package's source; release 1 took none
    groups: list[str] = field(default_factory=lambda: [""])  # all that its set of locks has
    published: bool = False
    pending: Pending | None = None
    # Release 1 kept one result here, without its hardware. It still reads these keys, so they stay.
    old_result: Json = field(default_factory=lambda: {"status": "unverified", "gpu_verified": False, "steps": []})

    @classmethod
    def from_json(cls, stored: Json) -> Record:
        return cls(
            lock_digest=stored["lock"],
            stack=PartialStack.from_pins(stored["pins"], stored["source"]),
            platform=stored["platform"],
            variables=stored["variables"],
            local_code=stored.get("local_code"),
            groups=stored.get("groups", [""]),
            published=stored.get("published", False),
            pending=Pending.from_json(stored["pending"]) if stored.get("pending") else None,
            old_result={key: stored[key] for key in ("status", "gpu_verified", "steps")},
        )

    def to_json(self) -> Json:
        return {
            "lock": self.lock_digest,
            "pins": self.stack.pins(),
            "source": self.stack.source,
            "platform": self.platform,
            "variables": self.variables,
            "local_code": self.local_code,
            "groups": self.groups,
            "published": self.published,
            "pending": self.pending.to_json() if self.pending else None,
            **self.old_result,
        }

    def old_proofs(self) -> list[Proof]:
        """Release 1's result, if it was on the CPU. One from a GPU does not say which, so it proves nothing."""
        steps = [Step.from_json(step) for step in self.old_result["steps"]]
        is_on_cpu = any(step.name == "devices" and step.status == "skipped" for step in steps)
        return [Proof(CPU, self.old_result["status"] == "verified", steps)] if is_on_cpu else []


def record_path(prefix: Path) -> Path:
    """It is written last and deleted first, so a prefix without one is not whole."""
    return prefix / OWN_FOLDER / "record.json"


class Generation:
    """One whole installed prefix. A moved one lies elsewhere than it was built, and so cannot be used."""

    def __init__(self, prefix: Path, record: Record, is_moved: bool = False) -> None:
        self.prefix, self.record, self.is_moved = prefix, record, is_moved

    @classmethod
    def read(cls, prefix: Path, is_moved: bool = False) -> Generation | None:
        """The build at `prefix`; None if there is no whole one."""
        stored = read_state(record_path(prefix))
        if not stored or not python_of(prefix).exists() or not lock_copy_of(prefix).exists():
            return None
        try:
            return cls(prefix, Record.from_json(stored), is_moved)
        except (KeyError, TypeError):
            return None

    def save(self) -> None:
        write_state(record_path(self.prefix), self.record.to_json())

    @property
    def stack(self) -> PartialStack:
        return self.record.stack

    @functools.cached_property
    def lock(self) -> Lock:
        """The lock that it was installed from."""
        path = lock_copy_of(self.prefix)
        return Lock(read_project_file(path), path, self.record.platform)

    def is_made_from(self, lock: Lock) -> bool:
        if lock.digest == self.record.lock_digest:
            return True
        return have_same_content(lock.text, read_project_file(lock_copy_of(self.prefix)))

    def proofs(self) -> list[Proof]:
        """Newest first."""
        return read_proofs(self.prefix) + self.record.old_proofs()

    def proof_for(self, hardware: Hardware) -> Proof | None:
        """The newest result that holds for this hardware."""
        return next((proof for proof in self.proofs() if proof.speaks_for(hardware)), None)

    def proof_to_report(self, hardware: Hardware) -> Proof | None:
        """The result to report on this hardware: its own, or else the CPU's."""
        return self.proof_for(hardware) or self.proof_for(CPU)

    def verified_on(self) -> list[Hardware]:
        """Every kind of GPU machine on which it has passed."""
        return [proof.hardware for proof in self.proofs() if proof.verifies_gpu]
