"""Say why a verification failed, and what to try next."""

from pathlib import Path

from envbuilder.diagnosis.logs import diagnose_text
from envbuilder.environment.installation import Installation
from envbuilder.frameworks.tensorflow.catalog import load_catalog
from envbuilder.machine.model import Machine
from envbuilder.model.codes import Cause
from envbuilder.model.findings import Finding, finding, without_notes
from envbuilder.model.versions import show
from envbuilder.selection.choose import select
from envbuilder.selection.constraints import Constraints
from envbuilder.verify.report import Report

# With any other cause, another release would fail in the same way.
_STACK_CAUSES: tuple[Cause, ...] = (
    "gpu-too-old",
    "gpu-too-new",
    "cuda-version-mismatch",
    "cudnn-version-mismatch",
    "driver-too-old",
)


def explain_failure(installation: Installation, report: Report, host: Machine, log: Path) -> list[Finding]:
    """Return the likely causes that the probe's log shows, and then the failure itself."""
    name = installation.name
    machine = host if report.on_gpu else Machine(os=host.os, avx=host.avx, glibc=host.glibc)
    diagnosis = diagnose_text(report.log, load_catalog(), machine, installation.stack, gpu_expected=report.on_gpu)
    causes = [item for item in without_notes(diagnosis.findings) if item.code != "not-recognised"]

    fix = f"read {log}; `envbuilder doctor --env {name}` looks further, and `envbuilder verify {name}` tries again"
    if report.on_gpu and causes and causes[0].cause in _STACK_CAUSES:
        older = Constraints(f"<{show(installation.stack.release[:2])}")
        if best := select([machine], older, load_catalog()).best:
            source = " --source conda" if best.build.source == "conda" else ""
            fix += f"\nthe next candidate is: envbuilder create {name} --tf {show(best.build.minor)}{source}"
    failed = ", ".join(step.name for step in report.failed)
    details = [f"{step.name}: {step.detail.splitlines()[0][:300]}" for step in report.failed if step.detail]
    return [*causes, finding("step-failed", "error", f"verification failed at: {failed}", fix, *details)]
