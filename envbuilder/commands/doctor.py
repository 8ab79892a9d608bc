"""`doctor`: of a text, or of this machine and an environment."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from envbuilder import __version__
from envbuilder.diagnosis import checks
from envbuilder.diagnosis.examination import InstalledStack
from envbuilder.diagnosis.installed import PythonEnvironment, find_python
from envbuilder.diagnosis.logs import diagnose_text
from envbuilder.diagnosis.privacy import anonymise
from envbuilder.diagnosis.reader import read_log
from envbuilder.environment import activation, launch, lookup
from envbuilder.environment.generation import Generation
from envbuilder.frameworks.tensorflow.catalog import load_catalog
from envbuilder.locking.match import best_stack
from envbuilder.machine import live
from envbuilder.machine.model import Machine
from envbuilder.machine.source import MachineSource, machine_flags
from envbuilder.model.errors import EnvbuilderError, PathTakenError
from envbuilder.model.findings import Finding, finding, worst_first
from envbuilder.model.redact import redact
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import numbers, show
from envbuilder.project.manifest import find_manifest
from envbuilder.selection.choose import select
from envbuilder.selection.constraints import Constraints
from envbuilder.system import files, processes
from envbuilder.system.progress import Progress
from envbuilder.system.templates import render
from envbuilder.system.textio import read_text

_CURED_BY_REBUILDING = (
    *(
        "cpu-only-package",
        "windows-native-unsupported",
        "missing-library",
        "cuda-version-mismatch",
        "cudnn-version-mismatch",
    ),
    *("gpu-too-old", "gpu-too-new", "driver-too-old", "ptxas-or-libdevice", "python-dependency"),
)


class DoctorReport(NamedTuple):
    machine: Machine
    stack: PartialStack
    findings: list[Finding]  # likeliest cause first
    details: list[str]  # where things were found

    def to_json(self) -> dict[str, Any]:
        machine = {key: value for key, value in self.machine.to_json().items() if key != "findings"}
        return {
            "machine": machine,
            "pins": self.stack.pins(),
            "details": self.details,
            "findings": [f.to_json() for f in self.findings],
        }

    def markdown(self) -> str:
        return anonymise(render("report.md", version=__version__, date=load_catalog().date, **self._asdict()))


def _with_rebuild_advice(
    machine: Machine, stack: PartialStack, findings: list[Finding], details: list[str], command: str
) -> DoctorReport:
    """With the very command that rebuilds, where that is the cure."""
    if any(item.cause in _CURED_BY_REBUILDING and item.severity != "note" for item in findings):
        # Keep the user's release if some stack of it suits the machine.
        minor = show(numbers(stack.tensorflow or "")[:2])
        target = machine._replace(gpus=machine.gpus or machine.hidden_gpus)
        same = (
            select([target], Constraints(f"=={minor}.*", source="pypi"), load_catalog()).best if "." in minor else None
        )
        same = same if same and same.verdict == "ok" else None
        if best := same or select([target], Constraints(), load_catalog()).best:
            command += (f" --tf {minor}" if same and "--rebuild" not in command else "") + (
                "" if machine.probed or not machine.gpus else machine_flags(machine)
            )
            findings = [
                *findings,
                finding("rebuild", "note", f"a stack that suits this machine: {best.stack}", command),
            ]
    cleaned = [
        item._replace(message=redact(item.message), evidence=tuple(map(redact, item.evidence))) for item in findings
    ]
    return DoctorReport(machine, stack, cleaned, details)


def diagnose_log(path: Path, site: MachineSource, here: bool) -> DoctorReport:
    text = read_log(path)
    machine = next(iter(site.all_machines.values())) if here or site.described or site.via else None
    diagnosis = diagnose_text(text, load_catalog(), machine)
    own = [item for item in machine.findings if item.severity != "note"] if machine else []
    findings = list(dict.fromkeys([*own, *diagnosis.findings]))
    return _with_rebuild_advice(diagnosis.machine, diagnosis.stack, findings, [], "envbuilder create tf-gpu")


def _locate(given: str | None) -> tuple[PythonEnvironment | None, str | None]:
    """The environment, and its name if it is ours."""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    is_path = given and (os.sep in given or "/" in given or given.startswith(".") or os.path.isdir(given))
    path = Path(given).expanduser() if given and is_path else Path(active) if active and not given else None
    if not path:
        try:
            environment = lookup.find_environment(given, find_manifest())
            generations = lookup.builds_to_verify(environment)
        except EnvbuilderError:
            named = _conda_environment(given) if given else shutil.which("python") or shutil.which("python3")
            if given and not named:
                raise
            if not named:
                return None, None
            path = Path(named)
        else:
            stacks = {group: generation.stack for group, generation in generations.items()}
            path = generations[
                best_stack(stacks, live.detect()).group if len(stacks) > 1 else next(iter(stacks))
            ].prefix
    python, variables = find_python(path), dict(os.environ)
    prefix = (python.parent if os.name == "nt" else python.parent.parent).resolve()
    if generation := Generation.read(prefix):
        variables = activation.activated(prefix, generation.record.variables, variables)
    elif (prefix / "conda-meta").is_dir() and os.path.realpath(active or "") != str(prefix):
        variables = _as_conda_would(prefix, variables)
    owners = (
        environment.name
        for environment in lookup.all_environments()
        if any(files.is_same(build, prefix) for build in environment.builds())
    )
    return PythonEnvironment(python, variables), next(owners, None)


def _conda_environment(name: str) -> str | None:
    listing = Path.home() / ".conda" / "environments.txt"
    known = read_text(listing).splitlines() if listing.is_file() else []
    return next((line for line in known if Path(line).name == name and os.path.isdir(line)), None)


def _as_conda_would(prefix: Path, base: dict[str, str]) -> dict[str, str]:
    """A conda environment that is not active is judged as it would be once activated."""
    import json
    import sys

    env = base | {
        "CONDA_PREFIX": str(prefix),
        "PATH": os.pathsep.join([*activation.program_folders(prefix), base.get("PATH", "")]),
    }
    if (state := prefix / "conda-meta" / "state").is_file():
        env |= json.loads(read_text(state)).get("env_vars", {})
    dump = [sys.executable, "-I", "-c", "import json, os; print(json.dumps(dict(os.environ)))"]
    status, output, _ = processes.run(launch.command_line(prefix, dump, env, ours_too=True), env=env, timeout=60)
    return dict(json.loads(output)) if status == 0 else env


def diagnose_machine(given: str | None, progress: Progress) -> DoctorReport:
    installed, name = _locate(given)
    progress.step("Examining the machine" + (f" and {installed.prefix}" if installed else ""))
    # The environment's own Python, because the driver library that it gets may not be the one that ours gets.
    machine = (
        live.detect(str(installed.python), installed.variables)
        if installed and installed.version >= (3, 6)
        else live.detect()
    )
    findings = [item._replace(severity="error") if item.code == "gpu-hidden" else item for item in machine.findings]
    stack, details = PartialStack(), [f"libcuda: {machine.libcuda}"] if machine.libcuda else []
    if installed and (
        given or installed.tensorflow_site or os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    ):
        examination = InstalledStack(installed, machine, load_catalog())
        findings += [item for check in checks.ENVIRONMENT_CHECKS for item in checks.guarded(check, examination)]
        stack, details = examination.summary(), [f"environment: {installed.prefix}", *details, *examination.details()]
    elif installed:
        findings.append(
            finding(
                "tensorflow-absent", "note", "no environment is active, so only the machine was examined", "give --env"
            )
        )
    findings += [item for check in checks.MACHINE_CHECKS for item in checks.guarded(check, machine)]
    return _with_rebuild_advice(
        machine,
        stack,
        worst_first(findings),
        details,
        f"envbuilder create {name} --rebuild" if name else "envbuilder create tf-gpu",
    )


def write_report(consultation: DoctorReport, path: Path) -> None:
    text = consultation.markdown()
    if path.exists() and path.read_bytes()[:20] != text.encode()[:20]:
        raise PathTakenError(f"{path} exists and is not an earlier report", hint="choose another name")
    files.write_atomically(path, text)
