"""`doctor`: name the cause of a failure, from a text or from this machine and an environment."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envbuilder import __version__
from envbuilder.diagnosis.checks import run_environment_checks, run_machine_checks
from envbuilder.diagnosis.discovery import discover_environment
from envbuilder.diagnosis.examined import Examined
from envbuilder.diagnosis.facts import Told
from envbuilder.diagnosis.logs import Diagnosis, diagnose_text
from envbuilder.diagnosis.privacy import anonymise
from envbuilder.diagnosis.python_environment import PythonEnvironment
from envbuilder.diagnosis.reader import read_log
from envbuilder.diagnosis.rebuild import rebuild_advice
from envbuilder.environment.generation import Generation
from envbuilder.frameworks.catalog import load_catalog
from envbuilder.machine import live
from envbuilder.machine.model import Machine
from envbuilder.machine.source import MachineSource
from envbuilder.model.documents import Json
from envbuilder.model.errors import PathTakenError
from envbuilder.model.findings import Finding, errors_in, finding, findings_to_json, without_notes, worst_first
from envbuilder.model.kinds import DEFAULT_FRAMEWORK, Framework
from envbuilder.model.redact import redact
from envbuilder.model.stack import PartialStack
from envbuilder.system import files
from envbuilder.system.progress import Progress
from envbuilder.system.templates import render

_OLDEST_PYTHON_FOR_THE_PROBE = (3, 6)
_CAUSES_ON_A_CPU = ("python-dependency", "system-library", "lock")
_HEADING_LENGTH = 20  # the bytes that every report starts with


class DoctorResult(NamedTuple):
    machine: Machine
    stack: PartialStack
    findings: list[Finding]  # likeliest cause first
    details: list[str]  # where things were found
    with_report: bool = False  # --report

    @property
    def exit_code(self) -> int:
        return 1 if errors_in(self.findings) else 0

    @property
    def is_clean(self) -> bool:
        """Whether it is right to say that no problem was found. It is not, of a text that was not recognised."""
        return all(item.severity == "note" and item.code != "not-recognised" for item in self.findings)

    def to_json(self) -> Json:
        machine = self.machine.to_json()
        del machine["findings"]  # they are among the result's own
        document = {
            "machine": machine,
            "pins": self.stack.pins(),
            "details": self.details,
            "findings": findings_to_json(self.findings),
        }
        if self.with_report:
            document["report"] = self.markdown()
        return document

    def markdown(self) -> str:
        """Return the text of a bug report, without names or tokens."""
        text = render(
            "report.md",
            version=__version__,
            date=load_catalog().date,
            machine=self.machine,
            stack=self.stack,
            findings=self.findings,
            details=self.details,
        )
        return anonymise(text)


def diagnose_log(path: Path, source: MachineSource, is_from_here: bool, told: Told) -> DoctorResult:
    """Diagnose the text in a file. This machine's facts count only if the log is said to come from it."""
    text = read_log(path)
    machine = None
    if is_from_here or source.is_elsewhere:
        machine = next(iter(source.all_machines.values()))
    diagnosis = diagnose_text(text, load_catalog(), machine, told=told)
    of_machine = without_notes(machine.findings) if machine else []
    findings = list(dict.fromkeys([*of_machine, *diagnosis.findings]))
    return _result_of(diagnosis._replace(findings=findings), details=[], own_name=None)


def diagnose_machine(name_or_path: str | None, asked_for: Sequence[Framework], progress: Progress) -> DoctorResult:
    """Examine this machine, and the environment that is named or active: these of its frameworks, or else all."""
    found = discover_environment(name_or_path)
    progress.step(f"Examining the machine and {found.environment.prefix}" if found else "Examining the machine")
    machine = _machine_as_seen_by(found.environment if found else None)
    # Elsewhere a hidden GPU may be meant. Someone who asks `doctor` is missing it.
    findings = [item._replace(severity="error") if item.code == "gpu-hidden" else item for item in machine.findings]
    stack = PartialStack()
    details = [f"libcuda: {machine.libcuda}"] if machine.libcuda else []

    examined = Examined(found.environment, machine, load_catalog(), asked_for) if found else None
    frameworks = examined.frameworks if examined else tuple(asked_for or [DEFAULT_FRAMEWORK])
    if found and examined and (found.is_chosen or examined.has_framework):
        findings += [*run_environment_checks(examined.stacks), *examined.notes()]
        stack = examined.stack()
        details = [f"environment: {found.environment.prefix}", *details, *examined.details()]
    elif found:
        message = "no environment is active, so only the machine was examined"
        findings.append(finding("tensorflow-absent", "note", message, "give --env"))
    findings += run_machine_checks(machine, frameworks)
    generation = Generation.read(found.environment.prefix) if found else None
    if generation and generation.stack.is_cpu_only:
        note = finding("cpu-target", "note", "this is a CPU target's environment, so GPUs were left out", "")
        findings = [*(item for item in findings if item.cause in _CAUSES_ON_A_CPU), note]
        stack = generation.stack
    diagnosis = Diagnosis(machine, stack, worst_first(findings), frameworks)
    return _result_of(diagnosis, details, found.own_name if found else None)


def _machine_as_seen_by(environment: PythonEnvironment | None) -> Machine:
    """Probe with the environment's own Python, because the driver library that it gets may not be the one ours gets."""
    if environment and environment.version >= _OLDEST_PYTHON_FOR_THE_PROBE:
        return live.detect(str(environment.python), environment.variables)
    return live.detect()


def _result_of(diagnosis: Diagnosis, details: list[str], own_name: str | None) -> DoctorResult:
    """Return a diagnosis with the command that rebuilds, if that is the cure, and without any credentials."""
    findings = list(diagnosis.findings)
    if advice := rebuild_advice(diagnosis, load_catalog(), own_name):
        findings.append(advice)
    return DoctorResult(diagnosis.machine, diagnosis.stack, [_redacted(item) for item in findings], details)


def _redacted(item: Finding) -> Finding:
    return item._replace(message=redact(item.message), evidence=tuple(map(redact, item.evidence)))


def write_report(result: DoctorResult, path: Path) -> None:
    """Write the bug report to a file. Only an earlier report is written over."""
    text = result.markdown()
    heading = text.encode()[:_HEADING_LENGTH]
    if path.exists() and not path.read_bytes().startswith(heading):
        raise PathTakenError(f"{path} exists and is not an earlier report", hint="choose another name")
    files.write_atomically(path, text)
