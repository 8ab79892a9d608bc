"""Join what each run of the probe found, on each GPU, into one report."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from envbuilder.cuda.names import VISIBLE_DEVICES
from envbuilder.frameworks.probing.main import step_name
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import TITLES, Framework
from envbuilder.model.steps import Step, worst_of
from envbuilder.verify import together
from envbuilder.verify.report import LISTING_STEP, ProbeOutput, Report, read_report, skipped_steps
from envbuilder.verify.slots import Slot
from envbuilder.verify.subject import Run, Subject

# How each run ended, on each GPU. None stands for the CPU. The runs end early on a busy GPU, and after a failure.
Outputs = dict[Slot | None, dict[Run, ProbeOutput]]

# The steps that check where they were computed. Keras chooses its device by itself.
_STEPS_ON_A_DEVICE = ("convolution", "elementwise", "xla", "allocation")


class Probed(NamedTuple):
    """What the probe found on a machine."""

    report: Report
    free: list[Slot]  # on which it ran; with none, it ran on the CPU
    busy: dict[Slot, str]  # and why


def why_busy(outputs: Mapping[Run, ProbeOutput]) -> str | None:
    """Return why a run left its GPU alone, if one did."""
    return next(filter(None, (output.why_busy for output in outputs.values())), None)


def pass_alone(subject: Subject, outputs: Mapping[Run, ProbeOutput], on_gpu: bool) -> bool:
    """Return whether each framework has passed in its own process, so that they can be tried together."""
    return all(read_report(outputs[run], run, on_gpu, subject.needs_xla).has_passed for run in subject.runs_alone)


def sum_up(subject: Subject, outputs: Outputs) -> Probed:
    """Return one report in which each step is as bad as on the worst GPU."""
    busy = {slot: why for slot in outputs if slot and (why := why_busy(outputs[slot]))}
    free = [slot for slot in outputs if slot and slot not in busy]
    tried: Sequence[Slot | None] = free or [None]
    by_slot = {slot: _reports_of_runs(subject, outputs[slot], bool(slot)) for slot in tried}

    steps = []
    for run in subject.runs:
        for alike in zip(*(reports[run].steps for reports in by_slot.values()), strict=True):
            step = _joined_step(dict(zip(tried, alike, strict=True)), run[0])
            steps.append(_named_in(subject, run, step))
    # A diagnosis would take one run's success for proof that another's fault was overcome.
    every = [report for reports in by_slot.values() for report in reports.values()]
    log = "".join(report.log for report in [each for each in every if each.failed] or every)
    return Probed(Report(steps, on_gpu=bool(free), log=log), free, busy)


def steps_not_run(subject: Subject) -> list[Step]:
    """Return the steps that `sum_up` would give, all skipped."""
    steps = [_named_in(subject, run, step) for run in subject.runs_alone for step in skipped_steps(run, "not run")]
    return steps + [Step(name, "skipped", "not run") for name in together.STEPS if subject.runs_together]


def _named_in(subject: Subject, run: Run, step: Step) -> Step:
    """Return a run's step under its name among all the steps."""
    is_one_of_several = len(run) < len(subject.frameworks)
    return step._replace(name=step_name(run[0], step.name, is_one_of_several))


def _reports_of_runs(subject: Subject, outputs: Mapping[Run, ProbeOutput], on_gpu: bool) -> dict[Run, Report]:
    reports = {run: read_report(outputs[run], run, on_gpu, subject.needs_xla) for run in subject.runs_alone}
    have_passed = all(report.has_passed for report in reports.values())
    for name, run in zip(together.STEPS, subject.runs_together, strict=False):
        if have_passed:
            reports[run] = together.as_one_step(name, run, read_report(outputs[run], run, on_gpu, subject.needs_xla))
        else:
            reports[run] = Report([Step(name, "skipped", "not all have passed alone")], on_gpu, "")
    return reports


def _joined_step(by_slot: Mapping[Slot | None, Step], framework: Framework) -> Step:
    worst = worst_of(by_slot.values())
    alike = {slot.label if slot else "the CPU": step for slot, step in by_slot.items() if step.status == worst.status}
    is_on_device = worst.name in _STEPS_ON_A_DEVICE
    if worst.status == "passed" and worst.name == LISTING_STEP:
        return worst._replace(detail=f"{TITLES[framework]} lists {', '.join(step.detail for step in alike.values())}")
    if worst.status == "passed" and is_on_device:
        return worst._replace(detail=f"{worst.detail} on {', '.join(alike)}")
    if worst.status == "failed" and None not in by_slot and (len(by_slot) > 1 or is_on_device):
        return worst._replace(detail="\n".join(f"{label}: {step.detail}" for label, step in alike.items()))
    return worst


def busy_warnings(probed: Probed, again: str, is_ours: bool = True) -> list[Finding]:
    """Return a warning for each GPU that was skipped. `again` is the command that verifies the environment."""
    fix = f"when it is free, run `{again}`"
    if probed.free:
        means = "`envbuilder run --gpus`" if is_ours else VISIBLE_DEVICES
        fix += f"; until then keep programs off it with {means}, since they may start on every GPU"
    warnings = []
    for slot, why in probed.busy.items():
        message = f"{slot.label} ({slot.gpu.name}) is busy, and was not verified: {why}"
        users = [f"process {pid} ({program}) is using it" for pid, program, _ in slot.gpu.processes]
        warnings.append(finding("gpu-busy", "warning", message, fix, *users))
    return warnings
