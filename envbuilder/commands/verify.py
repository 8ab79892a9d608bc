"""`verify`: prove an environment on one machine, or one of ours on each kind of node in a cluster."""

import shlex
from dataclasses import replace
from typing import NamedTuple

from envbuilder.diagnosis.clashes import clashes_in
from envbuilder.diagnosis.discovery import discover_environment
from envbuilder.diagnosis.python_environment import PythonEnvironment
from envbuilder.environment import drift, lookup
from envbuilder.environment.generation import Generation
from envbuilder.environment.installation import Installation
from envbuilder.environment.retry import publish_retried_build
from envbuilder.environment.store import Environment
from envbuilder.frameworks.identify import identify, passed_over
from envbuilder.locking.match import best_stack
from envbuilder.machine import cluster
from envbuilder.machine.cluster import SlurmOptions
from envbuilder.machine.model import Machine
from envbuilder.machine.slurm import JobSize, NodeKind
from envbuilder.model.errors import InputError
from envbuilder.model.findings import Finding, errors_as_warnings, errors_in, finding
from envbuilder.model.stack import PartialStack
from envbuilder.project.manifest import Manifest
from envbuilder.system import files
from envbuilder.system.progress import Progress
from envbuilder.verify import failure, per_gpu, runner
from envbuilder.verify.any_environment import look_into
from envbuilder.verify.report import step_warnings
from envbuilder.verify.result import Outcome, combine
from envbuilder.verify.slots import slots_of
from envbuilder.verify.verifier import Verifier, gpu_not_verified, save_log, steps_not_run

_JOB_MEMORY_MB = 8192  # cuDNN and cuBLAS alone can take several GB of the host's


class _Verification(NamedTuple):
    """One verification of the group that suits a machine."""

    installation: Installation
    outcome: Outcome
    counts: bool  # the probe ran, and its result holds for the build as it was locked


def verify(manifest: Manifest, name: str | None, verifier: Verifier, allow_no_gpu: bool) -> Outcome:
    """Prove the environment on the verifier's machine. A failed build that now passes is published."""
    environment = lookup.find_environment(name, manifest)
    builds = lookup.builds_to_verify(environment)
    verifier.progress.step("Detecting the GPU")
    installation, outcome, counts = _verify_best_group(environment, builds, verifier, allow_no_gpu)
    if counts and not outcome.failed:
        outcome.findings += publish_retried_build(installation, verifier.progress)
        outcome.prefix = installation._replace(environment=environment.reread()).path
    return outcome


def verify_path(path: str, verifier: Verifier, allow_no_gpu: bool) -> Outcome:
    """Prove any conda environment or venv on this machine. No proof is kept, and nothing is written into it."""
    found = discover_environment(path) if path.strip() else None
    if not found:
        raise InputError("--env is empty", hint="give an environment's folder or its python")
    environment = look_into(found.environment)
    subject = environment.subject()
    verifier.progress.step("Detecting the GPU")
    machine = Machine() if subject.is_cpu_only else verifier.source.execution_host
    stack = _stack_in(found.environment, machine)
    outcome = Outcome(path, environment.prefix, stack, steps=per_gpu.steps_not_run(subject))
    option = f"--env {shlex.quote(path)}"
    elsewhere = f"on the GPU machine, run `envbuilder verify {option}`"
    not_tried = gpu_not_verified(machine, has_run=False, fix=elsewhere)
    if reasons := _why_not_to_run(machine, allow_no_gpu or subject.is_cpu_only, not_tried):
        return replace(outcome, findings=reasons)

    has_usable_gpus = machine.gpus and not errors_in(machine.findings)
    slots = slots_of(verifier.source, environment.variables, subject.frameworks) if has_usable_gpus else []
    verifier.progress.step(f"Verifying on {slots[0].gpu.name if slots else 'the CPU'}")
    probed = environment.probe(subject, slots, verifier.timeout)
    report, gpus = probed.report, [slot.gpu for slot in probed.free]
    log = save_log(files.home(), [environment.prefix.name], report.log)
    findings = per_gpu.busy_warnings(probed, f"envbuilder verify {option}", is_ours=False)
    if report.failed:
        causes = [
            *failure.likely_causes(report, stack, machine._replace(gpus=tuple(gpus))),
            *clashes_in(found.environment),
        ]
        fix = f"read {log}; `envbuilder doctor {option}` looks further"
        findings = [*causes, failure.failure_of(report, fix), *findings]
    elif not gpus and not subject.is_cpu_only:
        findings += gpu_not_verified(machine, report.has_passed, elsewhere)
    findings += step_warnings(report.steps)
    left_out = [stack for framework, stack in environment.bystanders.items() if framework not in subject.frameworks]
    findings += [passed_over(each, f"doctor {option}") for each in left_out]
    return replace(outcome, steps=report.steps, gpu_verified=report.gpu_verified, findings=findings, log=log, gpus=gpus)


def _stack_in(environment: PythonEnvironment, machine: Machine) -> PartialStack:
    """Return the stack of one of our builds, or else what the names and versions of the packages say."""
    if generation := Generation.read(environment.prefix):
        return generation.stack
    return identify(environment.packages, machine.platform)._replace(python=environment.version)


def verify_on_cluster(
    manifest: Manifest, name: str | None, options: SlurmOptions, timeout: float | None, progress: Progress
) -> Outcome:
    """Prove the environment on one node of each kind. The outcome has a part for each."""
    environment = lookup.find_environment(name, manifest)
    builds = lookup.builds_to_verify(environment)
    job_size = JobSize(minutes=round((timeout or runner.GPU_SECONDS) / 60) + 1, memory_mb=_JOB_MEMORY_MB)

    def on_one_node(kind: NodeKind, job_options: SlurmOptions) -> _Verification:
        source, problems = cluster.reach(kind, job_options, job_size)
        if not source:
            group = next(iter(builds))
            return _not_run(Installation(environment, group, builds[group]), problems)
        verifier = Verifier(source, timeout, label=kind.name)
        done = _verify_best_group(environment, builds, verifier, allow_no_gpu=False)
        done.outcome.findings = problems + [cluster.about_kind(kind, item) for item in done.outcome.findings]
        return done

    by_kind = cluster.for_each_kind(options, on_one_node, progress)
    for group in builds:
        counted = [done for done in by_kind.values() if done.counts and done.installation.group == group]
        if counted and not any(done.outcome.failed for done in counted):
            counted[0].outcome.findings += publish_retried_build(counted[0].installation, progress)
    parts = {kind.name: done.outcome for kind, done in by_kind.items()}
    return replace(combine(parts), log=None, parts=parts)


def cluster_exit_code(outcome: Outcome, allow_no_gpu: bool) -> int:
    """Return the exit code for a cluster, on which one verified kind of node is enough."""
    is_any_verified = any(part.gpu_verified for part in outcome.parts.values())
    return outcome.exit_code(needs_gpu=not (is_any_verified or allow_no_gpu))


def _verify_best_group(
    environment: Environment, builds: dict[str, Generation], verifier: Verifier, allow_no_gpu: bool
) -> _Verification:
    machine = verifier.source.execution_host
    group, doubts = best_stack({group: generation.stack for group, generation in builds.items()}, machine)
    installation = Installation(environment, group, builds[group])

    if installation.stack.is_cpu_only:  # whatever the driver is like
        machine, allow_no_gpu = Machine(), True
    if reasons := _why_not_to_run(machine, allow_no_gpu, verifier.not_verified(installation, has_run=False)):
        return _not_run(installation, reasons)

    outcome = verifier.prove(installation, errors_as_warnings(doubts))
    if changes := drift.find_drift(installation.generation, every_file=True).changes:
        fix = f"envbuilder install {environment.name} --rebuild"
        outcome.findings.append(drift.drift_finding(environment.name, changes, fix))
        # A failure always counts. A pass of a build that was changed by hand says nothing of the one in its lock.
        if not outcome.failed:
            return _Verification(installation, outcome, counts=False)
    verifier.remember(installation.generation, outcome)
    standing = verifier.earlier_proof(installation.generation)
    if standing and not standing.passed and outcome.has_run and not outcome.failed:
        message = f"GPU not verified: it has failed on {standing.hardware}, and not all of those could be tried now"
        outcome.findings.append(finding("gpu-not-verified", "warning", message, "verify again when they are free"))
        outcome.gpu_verified = False
        return _Verification(installation, outcome, counts=False)
    return _Verification(installation, outcome, counts=outcome.has_run)


def _why_not_to_run(machine: Machine, allow_no_gpu: bool, not_verified: list[Finding]) -> list[Finding]:
    """Return the findings that stop the steps: those of a broken driver, or of a GPU that is needed and missing."""
    if errors_in(machine.findings) and (machine.has_hardware or not allow_no_gpu):
        return list(machine.findings)
    if not machine.gpus and not allow_no_gpu:
        return [*machine.findings, *not_verified]
    return []


def _not_run(installation: Installation, reasons: list[Finding]) -> _Verification:
    outcome = Outcome.of(installation, steps_not_run(installation.generation), reasons)
    return _Verification(installation, outcome, counts=False)
