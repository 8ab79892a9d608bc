"""`verify`: run the probe on a generation, record the result, and diagnose a failure."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envbuilder import files
from envbuilder.catalog.loader import load
from envbuilder.environment.store import OWN_FOLDER, Environment, Generation
from envbuilder.errors import NotInstalledError
from envbuilder.findings import Finding, errors_in, finding, forgiven
from envbuilder.locking import lockset
from envbuilder.machine.model import Gpu, Machine
from envbuilder.progress import SILENT, Progress
from envbuilder.project.manifest import find_manifest
from envbuilder.redact import redact
from envbuilder.selection.candidates import Constraints
from envbuilder.selection.choose import select
from envbuilder.selection.rules import judge
from envbuilder.versions import numbers, show
from envbuilder.workflows import guard, matching
from envbuilder.workflows.locking import LockSet
from envbuilder.workflows.managing import find_environment
from envbuilder.workflows.outcome import Outcome
from envbuilder.workflows.site import Site

if TYPE_CHECKING:
    from envbuilder.verify.runner import Report

# With any other cause, another TensorFlow would fail in the same way.
_STACK_CAUSES = ("gpu-too-old", "gpu-too-new", "cuda-version-mismatch", "cudnn-version-mismatch", "driver-too-old")


def usable_gpus(site: Site, generation: Generation) -> Sequence[Gpu]:
    """The GPUs to prove it on: none if the driver is broken, or if they are not the hardware that was described."""
    runner = site.runner
    if errors_in(runner.findings):
        return ()
    if site.described:
        described = {gpu.capability for machine in site.described.values() for gpu in machine.gpus}
        is_other = described and not {gpu.capability for gpu in runner.gpus} <= described
        return () if is_other or errors_in(judge(runner, generation.stack, load())) else runner.gpus
    return runner.gpus


def _not_verified(environment: Environment, site: Site, ran: bool) -> list[Finding]:
    hidden = [item for item in site.runner.findings if item.code == "gpu-hidden"] if ran else []
    why = "the checks ran on the CPU" if ran else "no check was run"
    fix = f"on the GPU machine, run `envbuilder verify {environment.name}`; if it does not share this disk, "
    fix += f"`envbuilder install {environment.name}` in the project"
    return [*hidden, finding("gpu-not-verified", "warning", f"GPU not verified: {why}", fix)]


def recorded(
    environment: Environment, group: str, generation: Generation, site: Site, findings: Sequence[Finding]
) -> Outcome:
    """What an earlier verification found."""
    record = generation.record
    notes = [] if record["gpu_verified"] else _not_verified(environment, site, record["status"] == "verified")
    prefix = environment.usable_path(group, generation)
    return Outcome(
        environment.name, prefix, generation.stack, record["gpu_verified"], record["steps"], [*findings, *notes]
    )


def prove(
    environment: Environment,
    group: str,
    generation: Generation,
    site: Site,
    timeout: float | None,
    progress: Progress,
    findings: Sequence[Finding] = (),
    label: str = "",
) -> Outcome:
    """`label` keeps apart the logs of runs that are side by side, whose caller then records the result."""
    from envbuilder.environment.launch import writable
    from envbuilder.verify import runner

    gpus, prefix = usable_gpus(site, generation), environment.usable_path(group, generation)
    progress.step(f"Verifying on {label or (gpus[0].name if gpus else 'the CPU')}")
    request = runner.request_for(generation, gpus, load())
    limit = timeout or (runner.GPU_SECONDS if gpus else runner.CPU_SECONDS)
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
        outcome.findings = [*findings, *([] if gpus else _not_verified(environment, site, outcome.has_run))]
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
    if not label:
        remember(generation, outcome)
    return outcome


def remember(generation: Generation, outcome: Outcome) -> None:
    """A pass on the CPU does not undo an earlier pass on a GPU. A read-only prefix keeps its old record."""
    if outcome.failed or outcome.gpu_verified or (outcome.has_run and not generation.record["gpu_verified"]):
        with contextlib.suppress(OSError):
            status = "failed" if outcome.failed else "verified"
            generation.update(status=status, gpu_verified=outcome.gpu_verified, steps=outcome.steps)


def skipped_steps() -> list[dict[str, str]]:
    from envbuilder.verify.probe import STEPS

    return [{"name": name, "status": "skipped", "detail": "not run"} for name in STEPS]


def _diagnosis(
    environment: Environment, generation: Generation, report: Report, site: Site, log: Path
) -> list[Finding]:
    from envbuilder.diagnosis.logs import diagnose_text

    machine = site.runner if report.on_gpu else Machine(os=site.runner.os, avx=site.runner.avx, glibc=site.runner.glibc)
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


def pending_files(found: LockSet) -> dict[str, Any]:
    """What `create` would have saved, kept with a failed build in case it passes later."""
    return {"manifest": found.manifest.text, "locks": found.texts, "was": find_manifest(found.manifest.root).text}


def candidates(environment: Environment) -> dict[str, Generation]:
    """A failed build is tried again before the current one."""
    found = environment.generations("current") | environment.generations("failed")
    if not found:
        raise NotInstalledError(f"{environment.name} is not installed", hint=f"envbuilder install {environment.name}")
    return found


def adopt(environment: Environment, group: str, generation: Generation, progress: Progress) -> None:
    """A failed build has passed: publish it, with the locks that it was made from."""
    if environment.state["failed"].get(group) != str(generation.prefix):
        return
    with guard.storage_errors(), guard.project_lock(environment.project, progress):
        latest, manifest = Environment(environment.folder), find_manifest(environment.project)
        if latest.state["failed"].get(group) == str(generation.prefix):
            pending = generation.record.get("pending")
            if pending and pending["was"] == manifest.text:
                changed = manifest.with_text(pending["manifest"])
                locks = lockset.locks_in(pending["locks"], manifest.root)
                LockSet(
                    environment.name,
                    changed,
                    pending["locks"],
                    locks,
                    as_read=lockset.read_texts(lockset.folder_of(manifest.root, environment.name)),
                ).save(progress)
            latest.publish(group, generation, generation.record["groups"])


def verify(
    name: str | None, site: Site, allow_no_gpu: bool, timeout: float | None, progress: Progress = SILENT
) -> Outcome:
    environment = find_environment(name)
    found = candidates(environment)
    progress.step("Detecting the GPU")
    outcome, group = verify_at(environment, found, site, allow_no_gpu, timeout, progress)
    if not outcome.failed and outcome.has_run:
        adopt(environment, group, found[group], progress)
        outcome.prefix = Environment(environment.folder).usable_path(group, found[group])
    return outcome


def verify_at(
    environment: Environment,
    found: dict[str, Generation],
    site: Site,
    allow_no_gpu: bool,
    timeout: float | None,
    progress: Progress,
    label: str = "",
) -> tuple[Outcome, str]:
    """Prove the group that suits the site, and say which that was."""
    machine = site.runner
    group, findings = matching.best_stack({key: generation.stack for key, generation in found.items()}, machine)
    generation, faults = found[group], errors_in(machine.findings)
    if (faults and not (allow_no_gpu and not machine.has_hardware)) or not (machine.gpus or allow_no_gpu):
        prefix = environment.usable_path(group, generation)
        reasons = list(machine.findings) + ([] if faults else _not_verified(environment, site, False))
        return Outcome(environment.name, prefix, generation.stack, False, skipped_steps(), reasons), group
    return prove(environment, group, generation, site, timeout, progress, forgiven(findings), label), group
