"""`list`: the installed environments, as they stand on this machine."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from envbuilder.environment import freshness, lookup
from envbuilder.environment.installation import Installation
from envbuilder.environment.proofs import CPU, Hardware, Proof
from envbuilder.environment.store import Environment
from envbuilder.machine import live
from envbuilder.model.documents import Json
from envbuilder.model.findings import Finding, errors_in, finding, findings_to_json
from envbuilder.model.steps import IMPORT_FAILED, IMPORTS
from envbuilder.system import files

BuildStatus = Literal["verified", "unverified", "failed"]
# With any of these, the build is no longer the one that was verified.
_ALTERED = ("lock-drift", "environment-moved")


class ListedBuild(NamedTuple):
    installation: Installation
    status: BuildStatus
    findings: list[Finding]
    gpu_verified: bool = False  # on this machine's GPUs and driver
    verified_on: Sequence[Hardware] = ()  # every kind of GPU machine on which it has passed

    def to_json(self) -> Json:
        environment = self.installation.environment
        return {
            "name": environment.name,
            "id": environment.folder.name,
            "group": self.installation.group,
            "project": str(environment.project),
            "prefix": str(self.installation.path),
            "pins": self.installation.stack.pins(),
            "status": self.status,
            "gpu_verified": self.gpu_verified,
            "verified_on": [hardware.to_json() for hardware in self.verified_on],
            "orphaned": environment.is_orphan,
            "findings": findings_to_json(self.findings),
        }


class ListResult(NamedTuple):
    builds: list[ListedBuild]
    findings: list[Finding]  # about the home itself

    def to_json(self) -> Json:
        of_builds = [item for build in self.builds for item in build.findings]
        return {
            "environments": [build.to_json() for build in self.builds],
            "findings": findings_to_json([*of_builds, *self.findings]),
        }


def list_environments() -> ListResult:
    """List every current and failed build in the home."""
    environments = lookup.all_environments()
    here = _hardware_here() if environments else CPU
    builds = []
    for environment in environments:
        for group, generation in environment.current().items():
            builds.append(_current_build(Installation(environment, group, generation), here))
        for group, generation in environment.failed().items():
            builds.append(ListedBuild(Installation(environment, group, generation), "failed", _if_orphan(environment)))
    return ListResult(builds, _closed_folders())


def _hardware_here() -> Hardware:
    machine = live.detect()
    return CPU if errors_in(machine.findings) else Hardware.of(machine.gpus, machine)


def _current_build(installation: Installation, here: Hardware) -> ListedBuild:
    generation = installation.generation
    findings = [*_if_orphan(installation.environment), *freshness.lags(installation)]
    if any(item.code in _ALTERED for item in findings):
        return ListedBuild(installation, "unverified", findings)
    proof = generation.proof_to_report(here)
    if not proof:
        return ListedBuild(installation, "unverified", findings, verified_on=generation.verified_on())
    if proof.failed_imports:
        findings.append(_imports_warning(installation, proof))
    status: BuildStatus = "verified" if proof.passed else "failed"
    return ListedBuild(installation, status, findings, proof.verifies_gpu, generation.verified_on())


def _imports_warning(installation: Installation, proof: Proof) -> Finding:
    detail = "".join(step.detail for step in proof.steps if step.name == IMPORTS)
    message = f"not all its packages import ({detail})"
    return finding(IMPORT_FAILED, "warning", message, f"envbuilder verify {installation.name}")


def _if_orphan(environment: Environment) -> list[Finding]:
    if not environment.is_orphan:
        return []
    message = f"{environment.folder.name} is an orphan: its project {environment.project} is gone"
    return [finding("environment-orphaned", "note", message, f"envbuilder remove {environment.folder.name}")]


def _closed_folders() -> list[Finding]:
    """Return a finding if the shared home holds environments that this user may not look at."""
    envs = files.shared_home() / "envs"
    folders = [files.shared_home(), envs]
    if os.path.isdir(envs) and _can_look_into(envs):
        folders += envs.iterdir()
    for folder in folders:
        if os.path.isdir(folder) and not _can_look_into(folder):
            owner = files.other_user_owning(folder) or "its owner"
            message = f"{folder} is closed to you by {owner}, so the environments in it are not listed"
            return [finding("home-unreadable", "warning", message, f"ask {owner} to make it readable (chmod -R g+rX)")]
    return []


def _can_look_into(folder: Path) -> bool:
    return os.access(folder, os.R_OK | os.X_OK)
