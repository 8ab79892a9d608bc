"""Read what the probes printed."""

import contextlib
import json
from typing import Literal, NamedTuple

from envbuilder.diagnosis.import_failures import needs_the_driver
from envbuilder.frameworks.tensorflow import probe, verification
from envbuilder.frameworks.tensorflow.names import TITLE
from envbuilder.model.steps import IMPORTS, Step, StepStatus
from envbuilder.system import processes
from envbuilder.verify import probe as imports_probe

IMPORTS_NOT_REACHED = Step(IMPORTS, "skipped", "an earlier step did not pass")
_SECONDS_BETWEEN_IMPORTS = 15.0  # for ending one process and starting the next


class ProbeOutput(NamedTuple):
    """How a run of the probe ended."""

    exit_status: int | None  # None if it was stopped at the time limit
    text: str
    time_limit: float

    @property
    def why_busy(self) -> str | None:
        """Why the probe left its GPU alone, if it did."""
        ended, _ = _split(self.text)
        return ended[probe.BUSY].detail if probe.BUSY in ended else None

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
    def has_passed(self) -> bool:
        return not self.failed and any(step.status == "passed" for step in self.steps)

    @property
    def gpu_verified(self) -> bool:
        passed = {step.name for step in self.steps if step.status == "passed"}
        return self.on_gpu and not self.failed and passed.issuperset(verification.STEPS_THAT_PROVE_A_GPU)


class ImportJobs(NamedTuple):
    """What the probe of the imports is to try."""

    statements: dict[str, list[str]]  # by package
    seconds_each: float

    @property
    def to_run(self) -> dict[str, list[str]]:
        return {package: statements for package, statements in self.statements.items() if statements}

    @property
    def most_seconds(self) -> float:
        """A time that the probe cannot need unless it is stuck itself. It may try each package twice."""
        return 2 * (self.seconds_each + _SECONDS_BETWEEN_IMPORTS) * len(self.to_run)

    @property
    def request(self) -> str:
        """The probe's input."""
        return json.dumps({"jobs": list(self.to_run.items()), "seconds": self.seconds_each})


class Attempt(NamedTuple):
    """How one package's statements ended."""

    package: str
    ending: Literal["passed", "raised", "crashed", "hung", "untried", "needs-driver"]
    error: str = ""
    missing: str = ""  # the module that was not found
    exit_status: int = 0
    output: str = ""

    @property
    def has_failed(self) -> bool:
        return self.ending not in ("passed", "needs-driver")

    @property
    def log(self) -> str:
        return f"{self.output}\n{self.package}: {self.error}\n"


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


def read_attempts(text: str, jobs: ImportJobs, on_gpu: bool) -> list[Attempt]:
    """Return how each job ended, with an error for each that did not pass. Here too, silence is not a pass."""
    reported = {}
    for line in text.splitlines():
        with contextlib.suppress(ValueError, TypeError):
            attempt = Attempt(**json.loads(line.partition(imports_probe.MARK)[2]))
            reported[attempt.package] = attempt

    attempts = []
    for package in jobs.to_run:
        attempt = reported.get(package, Attempt(package, "untried", "the step ended before it had an answer"))
        if attempt.ending == "crashed":
            attempt = attempt._replace(error=f"Python {processes.describe_exit(attempt.exit_status)}")
        elif attempt.ending == "hung":
            attempt = attempt._replace(error=f"no answer within {jobs.seconds_each:.0f} s")
        elif not on_gpu and needs_the_driver(attempt.error):
            attempt = attempt._replace(ending="needs-driver")
        attempts.append(attempt)
    return attempts


def imports_step(attempts: list[Attempt]) -> Step:
    """Sum the attempts up as a step."""
    failed = [attempt.package for attempt in attempts if attempt.has_failed]
    put_off = [attempt.package for attempt in attempts if attempt.ending == "needs-driver"]
    passed = len(attempts) - len(failed) - len(put_off)
    if not attempts:
        return Step(IMPORTS, "skipped", "the named packages have no Python modules")
    detail = f"{passed} of {len(attempts)} imported"
    if failed:
        detail += f"; not {', '.join(failed)}"
    if put_off:
        detail += f"; cannot be tried without the NVIDIA driver: {', '.join(put_off)}"
    if failed:
        return Step(IMPORTS, "warning", detail)
    return Step(IMPORTS, "passed" if passed else "skipped", detail)


def _split(text: str) -> tuple[dict[str, Step], list[str]]:
    """Return the steps that ended, by name, and the lines of the log."""
    ended, log = {}, []
    for line in text.splitlines():
        try:
            said = _ProbeLine(**json.loads(line.partition(probe.MARK)[2]))
        except (ValueError, TypeError):
            if line.strip() and imports_probe.MARK not in line:
                log.append(line)
            continue
        if said.status != "running":
            ended[said.name] = Step(said.name, said.status, said.detail)
        if said.status == "failed":
            log.append(f"{said.name} failed: {said.detail}")
    return ended, log


def _joined(lines: list[str]) -> str:
    return "\n".join(lines) + "\n"
