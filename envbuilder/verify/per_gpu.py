"""Each GPU is probed in a process of its own. This lists the GPUs for those processes, and joins the reports."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from envbuilder.cuda.names import VISIBLE_DEVICES
from envbuilder.frameworks.tensorflow import verification
from envbuilder.frameworks.tensorflow.devices import is_passed_over
from envbuilder.frameworks.tensorflow.names import TITLE
from envbuilder.machine import live
from envbuilder.machine.model import Gpu
from envbuilder.machine.source import MachineSource
from envbuilder.model.findings import Finding, finding
from envbuilder.model.steps import Step, StepStatus
from envbuilder.verify.report import Report

_CHOOSING_VARIABLES = (VISIBLE_DEVICES, "CUDA_DEVICE_ORDER")
_WORST_FIRST: tuple[StepStatus, ...] = ("failed", "warning", "passed", "skipped")


class Slot(NamedTuple):
    """A GPU, and its place among those that CUDA lists. A second job on a cluster may get other cards of the kind."""

    position: int
    gpu: Gpu
    # Its entry in CUDA_VISIBLE_DEVICES here. A lone GPU has none, which spares a MIG instance from being named.
    entry: str | None = None

    @property
    def label(self) -> str:
        return f"GPU:{self.position}"

    def variables(self) -> dict[str, str]:
        """Return what makes this the only GPU of a process that is started from here."""
        return {} if self.entry is None else {VISIBLE_DEVICES: self.entry}


def slots_of(source: MachineSource, project_variables: Mapping[str, str]) -> list[Slot]:
    """Return the GPUs that a project's programs use on the source's machine. Its own variables may choose them."""
    choosing = {name: value for name, value in project_variables.items() if name in _CHOOSING_VARIABLES}
    is_chosen_by_project = bool(choosing) and not source.via
    gpus = _gpus_under(tuple(choosing.items())) if is_chosen_by_project else source.execution_host.gpus
    slots = every_slot(gpus, (os.environ | choosing).get(VISIBLE_DEVICES))
    return [slot for slot in slots if not is_passed_over(slot.gpu, gpus)]


def every_slot(gpus: Sequence[Gpu], visible: str | None) -> list[Slot]:
    """Return a slot for each of the GPUs that CUDA lists under this value of CUDA_VISIBLE_DEVICES."""
    if len(gpus) == 1:
        return [Slot(0, gpus[0])]
    entries = visible.replace(" ", "").split(",") if visible else []
    return [
        Slot(position, gpu, entries[position] if position < len(entries) else str(position))
        for position, gpu in enumerate(gpus)
    ]


@functools.cache
def _gpus_under(variables: tuple[tuple[str, str], ...]) -> tuple[Gpu, ...]:
    return live.detect(variables=os.environ | dict(variables)).gpus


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
