"""Join what the probe found on each GPU into one report."""

from collections.abc import Mapping, Sequence

from envbuilder.frameworks.tensorflow import verification
from envbuilder.frameworks.tensorflow.names import TITLE
from envbuilder.model.findings import Finding, finding
from envbuilder.model.steps import Step, StepStatus
from envbuilder.verify.report import Report
from envbuilder.verify.slots import Slot

_WORST_FIRST: tuple[StepStatus, ...] = ("failed", "warning", "passed", "skipped")


def joined(reports: Mapping[Slot | None, Report]) -> Report:
    """Return one report in which each step is as bad as on the worst GPU. None stands for the CPU."""
    steps = []
    for alike in zip(*(report.steps for report in reports.values()), strict=True):
        steps.append(_joined_step(dict(zip(reports, alike, strict=True))))
    # A diagnosis would take one GPU's success for proof that another's fault was overcome.
    failed = [report for report in reports.values() if report.failed]
    log = "".join(report.log for report in failed or reports.values())
    return Report(steps, on_gpu=None not in reports, log=log)


def _joined_step(by_slot: Mapping[Slot | None, Step]) -> Step:
    worst = min(by_slot.values(), key=lambda step: _WORST_FIRST.index(step.status))
    alike = {slot.label if slot else "the CPU": step for slot, step in by_slot.items() if step.status == worst.status}
    if worst.status == "passed" and worst.name == verification.LISTING_STEP:
        return worst._replace(detail=f"{TITLE} lists {', '.join(step.detail for step in alike.values())}")
    if worst.status == "passed" and worst.name in verification.STEPS_ON_A_DEVICE:
        return worst._replace(detail=f"{worst.detail} on {', '.join(alike)}")
    if worst.status == "failed" and None not in by_slot and (len(by_slot) > 1 or _is_on_device(worst)):
        return worst._replace(detail="\n".join(f"{label}: {step.detail}" for label, step in alike.items()))
    return worst


def _is_on_device(step: Step) -> bool:
    return step.name in verification.STEPS_ON_A_DEVICE


def busy_warning(slot: Slot, why: str, name: str, free: Sequence[Slot]) -> Finding:
    """Return the warning for a GPU that was skipped. `name` is the environment's."""
    message = f"{slot.label} ({slot.gpu.name}) is busy, and was not verified: {why}"
    fix = f"when it is free, run `envbuilder verify {name}`"
    if free:
        fix += f"; until then keep programs off it with `envbuilder run --gpus`, since {TITLE} starts on every GPU"
    users = [f"process {pid} ({program}) is using it" for pid, program, _ in slot.gpu.processes]
    return finding("gpu-busy", "warning", message, fix, *users)
