"""Read what the probe printed."""

import json
from typing import Literal, NamedTuple

from envbuilder.frameworks.tensorflow import probe, verification
from envbuilder.frameworks.tensorflow.names import TITLE
from envbuilder.model.steps import Step, StepStatus
from envbuilder.system import processes


class ProbeOutput(NamedTuple):
    """How a run of the probe ended."""

    exit_status: int | None  # None if it was stopped at the time limit
    text: str
    time_limit: float

    @property
    def ending(self) -> str:
        if self.exit_status is None:
            return f"gave no answer within {self.time_limit:.0f} s"
        return processes.describe_exit(self.exit_status)


class Report(NamedTuple):
    steps: list[Step]
    on_gpu: bool
    log: str

    @property
    def failed(self) -> list[Step]:
        return [step for step in self.steps if step.status == "failed"]

    @property
    def gpu_verified(self) -> bool:
        passed = {step.name for step in self.steps if step.status == "passed"}
        return self.on_gpu and not self.failed and passed.issuperset(verification.STEPS_THAT_PROVE_A_GPU)


class _ProbeLine(NamedTuple):
    """What the probe prints as a step starts or ends."""

    name: str
    status: StepStatus | Literal["running"]
    detail: str = ""


def skipped_steps(why: str = "not run") -> list[Step]:
    return [Step(name, "skipped", why) for name in probe.STEPS]


def read_report(output: ProbeOutput, on_gpu: bool, has_xla: bool) -> Report:
    """Return the steps and the log. Without `has_xla`, a failure of that step only warns.

    A step that never reported has failed: silence is not a pass.
    """
    ended, log = _split(output.text)
    import_step = ended.get("import")
    if import_step and not on_gpu and (why := verification.why_it_needs_a_driver(import_step.detail)):
        return Report(skipped_steps(why), on_gpu, _joined(log))

    steps, has_died = [], False
    for name in probe.STEPS:
        if has_died:
            step = Step(name, "skipped", "an earlier step failed")
        elif name in ended:
            step = ended[name]
        else:
            has_died = True
            step = Step(name, "failed", f"{TITLE} {output.ending}")
            log.append(f"{name} failed: {step.detail}")
        if name == verification.OPTIONAL_STEP and step.status == "failed" and not has_xla:
            step = step._replace(status="warning")
        steps.append(step)
    return Report(steps, on_gpu, _joined(log))


def _split(text: str) -> tuple[dict[str, Step], list[str]]:
    """Return the steps that ended, by name, and the lines of the log."""
    ended, log = {}, []
    for line in text.splitlines():
        try:
            said = _ProbeLine(**json.loads(line.partition(probe.MARK)[2]))
        except (ValueError, TypeError):
            if line.strip():
                log.append(line)
            continue
        if said.status != "running":
            ended[said.name] = Step(said.name, said.status, said.detail)
        if said.status == "failed":
            log.append(f"{said.name} failed: {said.detail}")
    return ended, log


def _joined(lines: list[str]) -> str:
    return "\n".join(lines) + "\n"
