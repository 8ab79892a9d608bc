"""`detect --slurm` and `verify --slurm`: one job on one node of each kind, side by side."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from envbuilder.environment import lookup
from envbuilder.machine import slurm
from envbuilder.machine.model import Machine
from envbuilder.machine.slurm import NodeKind
from envbuilder.machine.source import MachineSource
from envbuilder.model.errors import UnreachableError
from envbuilder.model.findings import Finding, Severity, errors_in, finding
from envbuilder.project.manifest import find_manifest
from envbuilder.system import processes
from envbuilder.system.processes import Background, gather
from envbuilder.system.progress import Progress
from envbuilder.verify.result import Outcome, combine
from envbuilder.workflows import proving

T = TypeVar("T")

# A second node tells one sick node from a sick kind. More would make the work grow with the cluster.
_NODES_TRIED = 2


class Slurm(NamedTuple):
    partition: str | None
    options: Sequence[str]  # the user's own, for srun
    wait: float


class Survey(NamedTuple):
    machines: dict[str, Machine]
    findings: list[Finding]


def _for_each_kind(cluster: Slurm, work: Callable[[NodeKind, Slurm], T], progress: Progress) -> dict[NodeKind, T]:
    kinds = slurm.node_kinds(cluster.partition)
    progress.step(f"Sending a job to each of {len(kinds)} kinds of node ({sum(len(k.nodes) for k in kinds)} nodes)")
    name = f"envbuilder-{os.urandom(4).hex()}"
    named = cluster._replace(options=[*cluster.options, f"--job-name={name}"])
    try:
        return dict(zip(kinds, gather([Background(work, kind, named) for kind in kinds]), strict=True))
    finally:
        processes.stop_all()
        with contextlib.suppress(OSError):
            processes.run(["scancel", "--quiet", f"--name={name}"], timeout=20)


def _about(kind: NodeKind, item: Finding, node: str = "") -> Finding:
    return item._replace(message=f"{kind.name}{node and f' ({node})'}: {item.message}")


def _reach(kind: NodeKind, cluster: Slurm, minutes: int) -> tuple[MachineSource | None, list[Finding]]:
    """A site whose driver is sound, if there is one, and what was wrong with the other nodes."""
    found = []
    if kind.down:
        listed = ", ".join(f"{node.name} ({node.state})" for node in kind.down[:5]) + (", ..." * (len(kind.down) > 5))
        message = f"{len(kind.down)} of {len(kind.nodes)} nodes take no jobs: {listed}"
        found.append(_about(kind, finding("node-unavailable", "warning", message, "`sinfo -R` says why")))
    for node in kind.usable[:_NODES_TRIED]:
        site = MachineSource(via=node.srun(cluster.options, cluster.wait, minutes), wait=cluster.wait)
        try:
            faults = errors_in(site.execution_host.findings)
        except UnreachableError as error:
            busy = node.state.startswith(("alloc", "mix"))
            message = f"no job ran within {cluster.wait:.0f} s" + " (the node is busy)" * busy
            fix = "allow longer with --wait, or pass your account or QOS after --"
            found.append(
                _about(kind, finding("node-unavailable", "warning", message, fix, str(error)[-300:]), node.name)
            )
            break
        if not faults and site.execution_host.gpus:
            return site, found
        found += [
            _about(kind, item._replace(severity="error"), node.name) for item in faults or site.execution_host.findings
        ]
    return None, found


def survey(cluster: Slurm, progress: Progress) -> Survey:
    """A kind that cannot be read is a warning, as long as another can."""
    reached = _for_each_kind(cluster, lambda kind, named: _reach(kind, named, 2), progress)
    machines = {kind.name: site.execution_host for kind, (site, _) in reached.items() if site}
    severity: Severity = "warning" if machines else "error"
    return Survey(machines, [item._replace(severity=severity) for _, found in reached.values() for item in found])


def verify(name: str | None, cluster: Slurm, timeout: float | None, progress: Progress) -> Outcome:
    environment = lookup.find_environment(name, find_manifest())
    found = proving.candidates(environment)
    group, first = next(iter(found.items()))

    def one(kind: NodeKind, named: Slurm) -> proving.Verification:
        site, problems = _reach(kind, named, round((timeout or 2700) / 60) + 1)
        if not site:
            prefix = environment.usable_path(group, first)
            skipped = Outcome(environment.name, prefix, first.stack, False, proving.skipped_steps(), problems)
            return proving.Verification(skipped, group, is_recorded=False)
        attempt = proving.verify_at(environment, found, site, False, timeout, Progress(), kind.name)
        attempt.outcome.findings = [*problems, *(_about(kind, item) for item in attempt.outcome.findings)]
        return attempt

    attempts = _for_each_kind(cluster, one, progress)
    for key, generation in found.items():
        outcomes = [attempt.outcome for attempt in attempts.values() if attempt.group == key and attempt.is_recorded]
        if outcomes and not any(outcome.failed for outcome in outcomes):
            outcomes[0].findings += proving.publish_retried(environment, key, generation, progress)
    parts = {kind.name: attempt.outcome for kind, attempt in attempts.items()}
    whole = combine(parts)
    return Outcome(whole.name, whole.prefix, whole.stack, whole.gpu_verified, whole.steps, whole.findings, parts=parts)
