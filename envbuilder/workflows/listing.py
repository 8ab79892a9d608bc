"""`list`: the installed environments, as they stand on this machine."""

from __future__ import annotations

import os
from typing import Any, Literal, NamedTuple

from envbuilder.environment import freshness, lookup
from envbuilder.environment.generation import Generation
from envbuilder.environment.proofs import CPU, Hardware
from envbuilder.environment.store import Environment
from envbuilder.machine import live
from envbuilder.model.findings import Finding, errors_in, finding
from envbuilder.system import files

Status = Literal["verified", "unverified", "failed"]
# With any of these, the build is no longer the one that was verified.
_ALTERED = ("lock-drift", "environment-moved")


class Row(NamedTuple):
    """One build of one environment."""

    environment: Environment
    group: str
    generation: Generation
    status: Status
    gpu_verified: bool  # on this machine's GPUs and driver
    verified_on: list[Hardware]  # every kind of GPU machine on which it has passed
    findings: list[Finding]

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.environment.name,
            "id": self.environment.folder.name,
            "group": self.group,
            "project": str(self.environment.project),
            "prefix": str(self.environment.usable_path(self.group, self.generation)),
            "pins": self.generation.stack.pins(),
            "status": self.status,
            "gpu_verified": self.gpu_verified,
            "verified_on": [hardware.to_json() for hardware in self.verified_on],
            "orphaned": self.environment.is_orphan,
            "findings": [item.to_json() for item in self.findings],
        }


class Listing(NamedTuple):
    rows: list[Row]
    findings: list[Finding]  # about the home itself

    def to_json(self) -> dict[str, Any]:
        findings = [*(item for row in self.rows for item in row.findings), *self.findings]
        return {"environments": [row.to_json() for row in self.rows], "findings": [f.to_json() for f in findings]}


def list_environments() -> Listing:
    environments, rows = lookup.all_environments(), []
    here = _hardware_here() if environments else CPU
    for environment in environments:
        rows += [_current_row(environment, group, built, here) for group, built in environment.current().items()]
        for group, built in environment.failed().items():
            rows.append(Row(environment, group, built, "failed", False, [], _orphaned(environment)))
    return Listing(rows, _unreadable())


def _hardware_here() -> Hardware:
    machine = live.detect()
    return Hardware.of(() if errors_in(machine.findings) else machine.gpus, machine)


def _current_row(environment: Environment, group: str, generation: Generation, here: Hardware) -> Row:
    findings = [*_orphaned(environment), *freshness.lags(environment, group, generation)]
    if any(item.code in _ALTERED for item in findings):
        return Row(environment, group, generation, "unverified", False, [], findings)
    proof = generation.proof_to_report(here)
    if not proof:
        return Row(environment, group, generation, "unverified", False, generation.verified_on(), findings)
    status: Status = "verified" if proof.passed else "failed"
    return Row(environment, group, generation, status, proof.verifies_gpu, generation.verified_on(), findings)


def _orphaned(environment: Environment) -> list[Finding]:
    message = f"{environment.folder.name} is an orphan: its project {environment.project} is gone"
    fix = f"envbuilder remove {environment.folder.name}"
    return [finding("environment-orphaned", "note", message, fix)] if environment.is_orphan else []


def _unreadable() -> list[Finding]:
    """A finding if the shared home holds environments that this user may not look at."""
    envs = files.shared_home() / "envs"
    folders = [
        files.shared_home(),
        envs,
        *(envs.iterdir() if os.access(envs, os.R_OK | os.X_OK) and envs.is_dir() else ()),
    ]
    closed = next((path for path in folders if os.path.isdir(path) and not os.access(path, os.R_OK | os.X_OK)), None)
    if not closed:
        return []
    owner = files.other_user_owning(closed) or "its owner"
    message = f"{closed} is closed to you by {owner}, so the environments in it are not listed"
    return [finding("home-unreadable", "warning", message, f"ask {owner} to make it readable (chmod -R g+rX)")]
