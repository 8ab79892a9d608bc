"""Reach one node of each kind in a Slurm cluster, side by side."""

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from envbuilder.machine import slurm
from envbuilder.machine.model import Machine
from envbuilder.machine.slurm import JobSize, Node, NodeKind
from envbuilder.machine.source import MachineSource
from envbuilder.model.errors import UnreachableError
from envbuilder.model.findings import Finding, Severity, errors_in, finding
from envbuilder.system import processes
from envbuilder.system.processes import Background, gather
from envbuilder.system.progress import Progress

T = TypeVar("T")

# A second node tells one sick node from a sick kind. More would make the work grow with the cluster.
_NODES_TRIED = 2
_NODES_NAMED = 5
_SURVEY = JobSize(minutes=2, memory_mb=1024)


class SlurmOptions(NamedTuple):
    partition: str | None
    srun_options: Sequence[str]  # the user's own
    wait: float


class ReachedNode(NamedTuple):
    source: MachineSource | None  # a node whose driver is sound, if the kind has one
    findings: list[Finding]  # what was wrong with the others


class Survey(NamedTuple):
    machines: dict[str, Machine]
    findings: list[Finding]


def survey(options: SlurmOptions, progress: Progress) -> Survey:
    """Read the GPUs of each kind of node. A kind that cannot be read is only a warning, as long as another can."""
    reached = for_each_kind(options, lambda kind, named: reach(kind, named, _SURVEY), progress)
    machines = {kind.name: node.source.execution_host for kind, node in reached.items() if node.source}
    severity: Severity = "warning" if machines else "error"
    findings = [item._replace(severity=severity) for node in reached.values() for item in node.findings]
    return Survey(machines, findings)


def for_each_kind(
    options: SlurmOptions, work: Callable[[NodeKind, SlurmOptions], T], progress: Progress
) -> dict[NodeKind, T]:
    """Call `work` for all kinds at once. Its options name the jobs, so that none is left in the queue."""
    kinds = slurm.node_kinds(options.partition)
    node_count = sum(len(kind.nodes) for kind in kinds)
    progress.step(f"Sending a job to each of {len(kinds)} kinds of node ({node_count} nodes)")
    job_name = f"envbuilder-{os.urandom(4).hex()}"
    named = options._replace(srun_options=[*options.srun_options, f"--job-name={job_name}"])
    try:
        results = gather([Background(work, kind, named) for kind in kinds])
        return dict(zip(kinds, results, strict=True))
    finally:
        processes.stop_all()
        with contextlib.suppress(OSError):
            processes.run(["scancel", "--quiet", f"--name={job_name}"], timeout=20)


def reach(kind: NodeKind, options: SlurmOptions, size: JobSize) -> ReachedNode:
    """Find a node of this kind that takes a job of this size, and whose driver is sound."""
    findings = [about_kind(kind, _nodes_down(kind))] if kind.down else []
    for node in kind.usable[:_NODES_TRIED]:
        try:
            source = _detected(node, options, size)
        except UnreachableError as error:
            findings.append(about_kind(kind, _no_job_ran(node, options.wait, error), node))
            break
        machine = source.execution_host
        faults = errors_in(machine.findings)
        if machine.gpus and not faults:
            return ReachedNode(source, findings)
        findings += [about_kind(kind, item._replace(severity="error"), node) for item in faults or machine.findings]
    return ReachedNode(None, findings)


def _detected(node: Node, options: SlurmOptions, size: JobSize) -> MachineSource:
    """Return the way to a node, once a job has read it. A cluster that refuses our --mem is asked again without."""
    source = MachineSource(via=node.srun(options.srun_options, options.wait, size), wait=options.wait)
    try:
        _ = source.execution_host
    except UnreachableError as error:
        _, _, said_by_srun = str(error).rpartition("`")  # the command itself is quoted before that
        if not size.memory_mb or "mem" not in said_by_srun.lower():
            raise
        return _detected(node, options, size._replace(memory_mb=0))
    return source


def about_kind(kind: NodeKind, item: Finding, node: Node | None = None) -> Finding:
    """Return the finding with the kind, and the node if given, at the start of its message."""
    place = f"{kind.name} ({node.name})" if node else kind.name
    return item._replace(message=f"{place}: {item.message}")


def _nodes_down(kind: NodeKind) -> Finding:
    listed = [f"{node.name} ({node.state})" for node in kind.down[:_NODES_NAMED]]
    if len(kind.down) > _NODES_NAMED:
        listed.append("...")
    message = f"{len(kind.down)} of {len(kind.nodes)} nodes take no jobs: {', '.join(listed)}"
    return finding("node-unavailable", "warning", message, "`sinfo -R` says why")


def _no_job_ran(node: Node, wait: float, error: UnreachableError) -> Finding:
    message = f"no job ran within {wait:.0f} s"
    if node.state.startswith(("alloc", "mix")):
        message += " (the node is busy)"
    fix = "allow longer with --wait, or pass your account or QOS after --"
    return finding("node-unavailable", "warning", message, fix, str(error)[-300:])
