"""`verify`: run the probe on a generation, record the result, and diagnose a failure."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from envbuilder.catalog.loader import load
from envbuilder.environment import drift, lookup, mutex, usage
from envbuilder.environment.generation import Generation, Pending
from envbuilder.environment.layout import OWN_FOLDER
from envbuilder.environment.proofs import CPU, Hardware, Proof, write_proof
from envbuilder.environment.store import Environment
from envbuilder.locking import lockset
from envbuilder.locking.match import best_stack
from envbuilder.machine.model import Gpu, Machine
from envbuilder.machine.source import MachineSource
from envbuilder.model.findings import Finding, errors_as_warnings, errors_in, finding
from envbuilder.model.redact import redact
from envbuilder.model.versions import numbers, show
from envbuilder.project.manifest import find_manifest
from envbuilder.selection.candidates import Constraints
from envbuilder.selection.choose import select
from envbuilder.selection.rules import judge
from envbuilder.system import files
from envbuilder.system.progress import SILENT, Progress
from envbuilder.system.storage import storage_errors
from envbuilder.verify.result import Outcome

if TYPE_CHECKING:
    from envbuilder.verify.runner import Report

# With any other cause, another TensorFlow would fail in the same way.
_STACK_CAUSES = ("gpu-too-old", "gpu-too-new", "cuda-version-mismatch", "cudnn-version-mismatch", "driver-too-old")


def usable_gpus(site: MachineSource, generation: Generation) -> Sequence[Gpu]:
    """The GPUs to prove it on: none if the driver is broken, or if they are not the hardware that was described."""
    runner = site.execution_host
    if errors_in(runner.findings):
        return ()
    if site.described:
        described = {gpu.capability for machine in site.described.values() for gpu in machine.gpus}
        is_other = described and not {gpu.capability for gpu in runner.gpus} <= described
        return () if is_other or errors_in(judge(runner, generation.stack, load())) else runner.gpus
    return runner.gpus


def hardware_at(site: MachineSource, generation: Generation) -> Hardware:
    """What a verification of this build at `site` would run on."""
    return Hardware.of(usable_gpus(site, generation), site.execution_host)


def _not_verified(environment: Environment, generation: Generation, site: MachineSource, ran: bool) -> list[Finding]:
    hidden = [item for item in site.execution_host.findings if item.code == "gpu-hidden"] if ran else []
    message = f"GPU not verified: {'the checks ran on the CPU' if ran else 'no check was run'}"
    if elsewhere := [str(hardware) for hardware in generation.verified_on()]:
        message += f" here; it has passed on {'; '.join(elsewhere)}"
    fix = f"on the GPU machine, run `envbuilder verify {environment.name}`; if it does not share this disk, "
    fix += f"`envbuilder install {environment.name}` in the project"
    return [*hidden, finding("gpu-not-verified", "warning", message, fix)]


def recorded(
    environment: Environment, group: str, generation: Generation, site: MachineSource, findings: Sequence[Finding]
) -> Outcome:
    """What an earlier verification found on hardware like the site's."""
    proof = generation.proof_to_report(hardware_at(site, generation))
    proof = proof if proof and proof.passed else None
    outcome = Outcome(environment.name, environment.usable_path(group, generation), generation.stack)
    if proof:
        outcome.gpu_verified, outcome.steps = proof.verifies_gpu, proof.steps
    notes = [] if outcome.gpu_verified else _not_verified(environment, generation, site, ran=bool(proof))
    outcome.findings = [*findings, *notes]
    return outcome


def prove(
    environment: Environment,
    group: str,
    generation: Generation,
    site: MachineSource,
    timeout: float | None,
    progress: Progress,
    findings: Sequence[Finding] = (),
    label: str = "",
) -> Outcome:
    """Run the probe in a build, and diagnose a failure. `label` keeps apart the logs of runs that are side by side."""
    from envbuilder.environment.launch import writable
    from envbuilder.verify import runner

    gpus, prefix = usable_gpus(site, generation), environment.usable_path(group, generation)
    progress.step(f"Verifying on {label or (gpus[0].name if gpus else 'the CPU')}")
    request = runner.request_for(generation, gpus, load())
    limit = timeout or (runner.GPU_SECONDS if gpus else runner.CPU_SECONDS)
    with usage.using(generation.prefix):
        if site.via:
            status, output = runner.run_through(site.via, generation, request, limit + site.wait)
        else:
            status, output = runner.run_here(environment, generation, request, limit)
    if runner.NO_PREFIX in output:
        message = f"{label or 'the other machine'} cannot see {generation.prefix}, so nothing was verified there"
        fix = "set ENVBUILDER_HOME or --prefix to a shared filesystem and install again, or install on that machine"
        warning = finding("prefix-not-shared", "warning", message, fix)
        return Outcome(environment.name, prefix, generation.stack, False, skipped_steps(), [warning])
    has_xla = any((generation.prefix / OWN_FOLDER / "cuda" / "bin").glob("ptxas*")) and os.name != "nt"
    report = runner.read_report(
        status, output, bool(gpus), has_xla and numbers(generation.stack.tensorflow or "") >= (2, 15), limit
    )
    log = writable(environment.folder / "logs", "logs") / f"verify-{generation.prefix.name}{label and '-'}{label}.log"
    files.write_atomically(log, redact(report.log))
    steps = [step._asdict() for step in report.steps]
    outcome = Outcome(environment.name, prefix, generation.stack, report.gpu_verified, steps, log=log)
    if report.failed:
        outcome.findings = _diagnosis(environment, generation, report, site, log)
    else:
        warned = [step for step in report.steps if step.status == "warning"]
        outcome.findings = [*findings, *([] if gpus else _not_verified(environment, generation, site, outcome.has_run))]
        outcome.findings += [
            finding(
                "step-warning",
                "note",
                f"{step.name} is not available with this stack",
                "avoid jit_compile=True",
                step.detail,
            )
            for step in warned
        ]
    return outcome


def remember(generation: Generation, site: MachineSource, outcome: Outcome) -> None:
    """Keep the result for the hardware that gave it. A read-only prefix keeps none, and is verified each time."""
    hardware = hardware_at(site, generation)
    passed = outcome.gpu_verified if hardware != CPU else not outcome.failed
    if outcome.has_run:
        with contextlib.suppress(OSError):
            write_proof(generation.prefix, Proof(hardware, passed, outcome.steps))


def skipped_steps() -> list[dict[str, str]]:
    from envbuilder.frameworks.tensorflow.probe import STEPS

    return [{"name": name, "status": "skipped", "detail": "not run"} for name in STEPS]


def _diagnosis(
    environment: Environment, generation: Generation, report: Report, site: MachineSource, log: Path
) -> list[Finding]:
    from envbuilder.diagnosis.logs import diagnose_text

    machine = (
        site.execution_host
        if report.on_gpu
        else Machine(os=site.execution_host.os, avx=site.execution_host.avx, glibc=site.execution_host.glibc)
    )
    causes = diagnose_text(report.log, load(), machine, generation.stack, gpu_expected=report.on_gpu).findings
    causes = [item for item in causes if item.severity != "note" and item.code != "not-recognised"]
    fix = f"read {log}; `envbuilder doctor --env {environment.name}` looks further"
    fix += f", and `envbuilder verify {environment.name}` tries again"
    if causes and causes[0].cause in _STACK_CAUSES and report.on_gpu:
        older = Constraints(f"<{show(numbers(generation.stack.tensorflow or '')[:2])}")
        if best := select([machine], older, load()).best:
            source = " --source conda" if best.build.source == "conda" else ""
            fix += (
                f"\nthe next candidate is: envbuilder create {environment.name} --tf {show(best.build.minor)}{source}"
            )
    names = ", ".join(step.name for step in report.failed)
    details = [f"{step.name}: {step.detail.splitlines()[0][:300]}" for step in report.failed if step.detail]
    return [*causes, finding("step-failed", "error", f"verification failed at: {names}", fix, *details)]


def candidates(environment: Environment) -> dict[str, Generation]:
    """The builds to verify, by group. A failed build is tried again before the current one."""
    return lookup.unmoved(environment, environment.current() | environment.failed())


def publish_retried(environment: Environment, group: str, generation: Generation, progress: Progress) -> list[Finding]:
    """Publish a build that had failed and has now passed, with the manifest and locks that it was made from."""
    if environment.state.failed.get(group) != generation.prefix:
        return []
    with storage_errors(), mutex.project_lock(environment.project, progress):
        latest = environment.reread()
        if latest.state.failed.get(group) != generation.prefix:
            return []
        pending = generation.record.pending
        findings = _save_pending(environment, pending, progress) if pending else []
        latest.publish(group, generation)
    return findings


def _save_pending(environment: Environment, pending: Pending, progress: Progress) -> list[Finding]:
    name, manifest = environment.name, find_manifest(environment.project, climb=False)
    texts = lockset.read_texts(lockset.folder_of(manifest.root, name))
    are_same_locks = pending.locks_before is None or lockset.have_same_content(texts, pending.locks_before)
    if manifest.text != pending.manifest_before or not are_same_locks:
        message = "the manifest or the locks changed after this build failed, so its own were not written over them"
        return [finding("environment-behind", "warning", message, f"envbuilder create {name}")]
    locks = lockset.locks_in(pending.locks, manifest.root)
    lockset.LockSet(name, manifest.with_text(pending.manifest), pending.locks, locks, as_read=texts).save(progress)
    return []


def verify(
    name: str | None, site: MachineSource, allow_no_gpu: bool, timeout: float | None, progress: Progress = SILENT
) -> Outcome:
    environment = lookup.find_environment(name, find_manifest())
    found = candidates(environment)
    progress.step("Detecting the GPU")
    outcome, group, is_recorded = verify_at(environment, found, site, allow_no_gpu, timeout, progress)
    if is_recorded and not outcome.failed:
        outcome.findings += publish_retried(environment, group, found[group], progress)
        outcome.prefix = environment.reread().usable_path(group, found[group])
    return outcome


class Verification(NamedTuple):
    """One verification of the group that suits a site."""

    outcome: Outcome
    group: str
    is_recorded: bool  # the probe ran, and its result counts for the build


def verify_at(
    environment: Environment,
    found: dict[str, Generation],
    site: MachineSource,
    allow_no_gpu: bool,
    timeout: float | None,
    progress: Progress,
    label: str = "",
) -> Verification:
    """Prove the group that suits the site."""
    machine = site.execution_host
    group, findings = best_stack({key: generation.stack for key, generation in found.items()}, machine)
    generation, faults = found[group], errors_in(machine.findings)
    if (faults and not (allow_no_gpu and not machine.has_hardware)) or not (machine.gpus or allow_no_gpu):
        prefix = environment.usable_path(group, generation)
        reasons = list(machine.findings) + ([] if faults else _not_verified(environment, generation, site, False))
        skipped = Outcome(environment.name, prefix, generation.stack, False, skipped_steps(), reasons)
        return Verification(skipped, group, is_recorded=False)
    outcome = prove(environment, group, generation, site, timeout, progress, errors_as_warnings(findings), label)
    # A failure always counts. A pass of a build that was changed by hand says nothing of the one in its lock.
    if changes := drift.find_drift(generation, every_file=True).changes:
        fix = f"envbuilder install {environment.name} --rebuild"
        outcome.findings.append(drift.drift_finding(environment.name, changes, fix))
        if not outcome.failed:
            return Verification(outcome, group, is_recorded=False)
    remember(generation, site, outcome)
    return Verification(outcome, group, outcome.has_run)
