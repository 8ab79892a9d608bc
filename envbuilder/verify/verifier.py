"""Prove builds on one machine, and keep and look up the proofs for its hardware."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envbuilder.environment import launch, usage
from envbuilder.environment.generation import Generation
from envbuilder.environment.installation import Installation
from envbuilder.environment.proofs import CPU, Hardware, Proof, write_proof
from envbuilder.frameworks.catalog import load_catalog
from envbuilder.frameworks.tensorflow import verification
from envbuilder.frameworks.tensorflow.devices import small_gpu_taken_instead
from envbuilder.machine.model import Machine
from envbuilder.machine.source import MachineSource
from envbuilder.model.findings import Finding, errors_in, finding
from envbuilder.model.redact import redact
from envbuilder.model.steps import IMPORT_FAILED, IMPORTS, Step
from envbuilder.selection.rules import judge
from envbuilder.system import files
from envbuilder.system.progress import SILENT, Progress
from envbuilder.verify import failure, per_gpu, report, runner, subject
from envbuilder.verify.result import Outcome
from envbuilder.verify.slots import Slot, slots_of


class Verifier(NamedTuple):
    """Where and how builds are verified."""

    source: MachineSource
    timeout: float | None = None
    progress: Progress = SILENT
    label: str = ""  # names the machine, and keeps apart the logs of runs that are side by side

    def prove(self, installation: Installation, known: Sequence[Finding] = ()) -> Outcome:
        """Run the probes in a build, and diagnose a failure. `known` findings are reported with a pass."""
        generation = installation.generation
        slots = self._slots(generation)
        self.progress.step(f"Verifying on {self.label or (slots[0].gpu.name if slots else 'the CPU')}")
        jobs = runner.import_jobs(generation, self.timeout)
        proved = subject.Subject.of(generation)
        with usage.using(generation.prefix):
            outputs, remote_text = self._run_probes(installation, proved, slots, jobs)
            if runner.NO_PREFIX in remote_text:
                return Outcome.of(installation, steps_not_run(generation), [self._prefix_not_shared(generation)])
            probed = per_gpu.sum_up(proved, outputs)
            found, first_slot = probed.report, next(iter(probed.free), None)
            attempts = self._try_imports(installation, first_slot, jobs, remote_text) if found.has_passed else []

        outcome = Outcome.of(installation, list(found.steps), [])
        if jobs.statements:
            outcome.steps.append(report.imports_step(attempts) if found.has_passed else report.IMPORTS_NOT_REACHED)
        outcome.gpu_verified = found.gpu_verified
        outcome.gpus = [slot.gpu for slot in probed.free]
        import_logs = [attempt.log for attempt in attempts if attempt.ending != "passed"]
        outcome.log = self._save_log(installation, "\n".join([found.log, *import_logs]))
        skipped = per_gpu.busy_warnings(probed, f"envbuilder verify {installation.name}")
        if found.failed:
            host = self.source.execution_host._replace(gpus=tuple(outcome.gpus))
            outcome.findings = [*failure.explain_failure(installation, found, host, outcome.log), *skipped]
        else:
            failed_imports = failure.explain_imports(installation, attempts, outcome.log)
            on_cpu = [] if probed.free else self.not_verified(installation, outcome.has_run)
            can_misorder = probed.free and "tensorflow" in proved.frameworks
            misordered = small_gpu_taken_instead(self.source.execution_host.gpus) if can_misorder else []
            warned = report.step_warnings(found.steps)
            outcome.findings = [*known, *failed_imports, *skipped, *misordered, *on_cpu, *warned]
        return outcome

    def remember(self, generation: Generation, outcome: Outcome) -> None:
        """Keep a result for the hardware that gave it. A read-only prefix keeps none, and is verified each time."""
        hardware = Hardware.of(outcome.gpus, self.source.execution_host)
        passed = not outcome.failed if hardware == CPU else outcome.gpu_verified
        failed_imports = [item for item in outcome.findings if item.code == IMPORT_FAILED]
        if outcome.has_run:
            with contextlib.suppress(OSError):
                write_proof(generation.prefix, Proof(hardware, passed, outcome.steps, failed_imports))

    def earlier_proof(self, generation: Generation) -> Proof | None:
        """Return the newest result that holds for this machine's hardware."""
        proof = generation.proof_for(self._hardware_for(generation))
        # Release 1 let a GPU pass without XLA under some releases whose Keras trains with it.
        lacks_xla = proof is not None and proof.verifies_gpu and verification.has_optional_warning(proof.steps)
        return None if lacks_xla and subject.Subject.of(generation).needs_xla else proof

    def recall(self, installation: Installation, known: Sequence[Finding]) -> Outcome:
        """Return what an earlier verification found on hardware like this, without running anything."""
        generation = installation.generation
        outcome = Outcome.of(installation, [], list(known))
        proof = generation.proof_to_report(self._hardware_for(generation))
        if proof and proof.passed:
            outcome.gpu_verified = proof.verifies_gpu
            outcome.steps = proof.steps
            outcome.findings += proof.failed_imports
        if not outcome.gpu_verified:
            outcome.findings += self.not_verified(installation, has_run=bool(proof and proof.passed))
        return outcome

    def _slots(self, generation: Generation) -> Sequence[Slot]:
        """Return the GPUs to prove a build on: none if the driver is broken, or if they are not those described."""
        if generation.stack.is_cpu_only:
            return ()
        host = self.source.execution_host
        if errors_in(host.findings):
            return ()
        used = slots_of(self.source, generation.record.variables, generation.stack.versions)
        if self.source.described:
            described = {gpu.capability for machine in self.source.described.values() for gpu in machine.gpus}
            has_other_gpus = bool(described) and any(slot.gpu.capability not in described for slot in used)
            if has_other_gpus or errors_in(judge(host, generation.stack, load_catalog())):
                return ()
        return used

    def not_verified(self, installation: Installation, has_run: bool) -> list[Finding]:
        """Return what is said when no GPU was verified here."""
        name = installation.name
        if installation.stack.is_cpu_only:
            proved = "it was verified on the CPU" if has_run else "no check was run"
            return [finding("cpu-target", "note", f"{name} is installed for a CPU target, with no CUDA; {proved}", "")]
        fix = (
            f"on the GPU machine, run `envbuilder verify {name}`; "
            f"if it does not share this disk, `envbuilder install {name}` in the project"
        )
        return gpu_not_verified(self.source.execution_host, has_run, fix, installation.generation.verified_on())

    def _hardware_for(self, generation: Generation) -> Hardware:
        return Hardware.of([slot.gpu for slot in self._slots(generation)], self.source.execution_host)

    def _run_probes(
        self, installation: Installation, proved: subject.Subject, slots: Sequence[Slot], jobs: report.ImportJobs
    ) -> tuple[per_gpu.Outputs, str]:
        """Return how each run of the frameworks' probe ended, and all that was printed behind a command prefix."""
        time_limit = runner.time_limit_for(slots, self.timeout)
        if not self.source.via:
            return runner.run_here(runner.Interpreter.of(installation), proved, slots, time_limit), ""
        whole = runner.run_through(self.source, installation.generation.prefix, proved, slots, time_limit, jobs)
        return runner.runs_within(whole, proved, slots), whole.text

    def _try_imports(
        self, installation: Installation, slot: Slot | None, jobs: report.ImportJobs, remote_text: str
    ) -> list[report.Attempt]:
        """Import the named packages. Through a command prefix that was done already, after the framework's steps."""
        text = remote_text
        if not self.source.via:
            text = runner.run_imports_here(runner.Interpreter.of(installation), slot, jobs)
        return report.read_attempts(text, jobs, bool(slot))

    def _save_log(self, installation: Installation, log: str) -> Path:
        return save_log(installation.environment.folder, [installation.generation.prefix.name, self.label], log)

    def _prefix_not_shared(self, generation: Generation) -> Finding:
        message = f"{self.label or 'the other machine'} cannot see {generation.prefix}, so nothing was verified there"
        fix = "set ENVBUILDER_HOME or --prefix to a shared filesystem and install again, or install on that machine"
        return finding("prefix-not-shared", "warning", message, fix)


def gpu_not_verified(host: Machine, has_run: bool, fix: str, elsewhere: Sequence[Hardware] = ()) -> list[Finding]:
    """Return the warning that no GPU was verified on `host`, after the reason if a variable hid its GPUs."""
    message = f"GPU not verified: {'the checks ran on the CPU' if has_run else 'no check was run'}"
    if elsewhere:
        message += f" here; it has passed on {'; '.join(map(str, elsewhere))}"
    hidden = [item for item in host.findings if has_run and item.code == "gpu-hidden"]
    return [*hidden, finding("gpu-not-verified", "warning", message, fix)]


def save_log(folder: Path, words: Sequence[str], log: str) -> Path:
    """Write a verification's log under `folder`, or elsewhere if that is read-only, and return its file."""
    path = launch.writable(folder / "logs", "logs") / f"{'-'.join(filter(None, ['verify', *words]))}.log"
    files.write_atomically(path, redact(log))
    return path


def steps_not_run(generation: Generation) -> list[Step]:
    """Return the steps that verifying a build would have, all skipped."""
    imports = [Step(IMPORTS, "skipped", "not run")] if generation.lock.facts.named else []
    return [*per_gpu.steps_not_run(subject.Subject.of(generation)), *imports]
