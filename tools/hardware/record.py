"""The record of a run: what it holds, what it is called, and what today's code makes of an earlier one."""

import datetime
import hashlib
import itertools
import json
import os
import platform
import re
import shutil
from pathlib import Path
from typing import Literal

from envbuilder.machine.model import Machine
from envbuilder.machine.probe import DEVICE_FILES
from envbuilder.model.documents import Json
from envbuilder.model.steps import Step
from envbuilder.model.versions import numbers
from envbuilder.system import processes
from tools.hardware import detection, loading
from tools.hardware.children import ROOT
from tools.hardware.parts import Part
from tools.hardware.privacy import without_personal_details

FORMAT = 1
EVIDENCE = ROOT / "evidence"
_SOURCE_FOLDERS = ("envbuilder", "templates", "tools/hardware")

RanOn = Literal["hardware", "simulated", "unproven"]


def ran_on(parts: dict[str, Part]) -> RanOn:
    """Return "hardware" only if the system has a GPU's device, and a kernel computed the right value on it."""
    if "SIM_GPUS" in os.environ:  # which the test suite's drivers take their GPUs from
        return "simulated"
    system = parts["detection"].facts["readings"]["system"]
    has_device = bool(system["devices"]) if system["platform"] == "win32" else any(map(os.path.exists, DEVICE_FILES))
    has_computed = any(gpu["computed"] for gpu in parts["modules"].facts["gpus"])
    return "hardware" if has_device and has_computed else "unproven"


def make_record(parts: dict[str, Part], result: str) -> Json:
    return {
        "version": FORMAT,
        "result": result,
        "ran_on": ran_on(parts),
        "date": datetime.datetime.now(datetime.timezone.utc).date().isoformat(),
        "commit": _git("rev-parse", "HEAD"),
        "has_uncommitted_changes": _has_uncommitted_changes(),
        "source_sha256": _source_digest(),
        "python": platform.python_version(),
        "parts": without_personal_details({name: part.to_json() for name, part in parts.items()}),
    }


def _git(*arguments: str) -> str | None:
    """Return git's answer; None in a copy of the files that is no clone."""
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        return None
    done = processes.run(["git", *arguments], cwd=ROOT)
    return done.output.strip() if done.status == 0 else None


def _has_uncommitted_changes() -> bool | None:
    changes = _git("status", "--porcelain", "--", *_SOURCE_FOLDERS)
    return None if changes is None else bool(changes)


def _source_digest() -> str:
    """Return a checksum of the code that ran, which identifies it where git cannot."""
    paths = [path for folder in _SOURCE_FOLDERS for path in (ROOT / folder).rglob("*")]
    names = [path.relative_to(ROOT).as_posix() for path in paths if path.is_file() and path.suffix != ".pyc"]
    digest = hashlib.sha256()
    for name in sorted(names):
        digest.update(name.encode() + b"\0" + (ROOT / name).read_bytes())
    return digest.hexdigest()


def write_record(record: Json, machine: Machine, folder: Path) -> Path:
    """Write the record under a name that is not taken. The name says so if it is not of proven hardware."""
    gpus = machine.with_hidden_gpus().gpus
    warning = "" if record["ran_on"] == "hardware" else record["ran_on"]
    words = [warning, gpus[0].name if gpus else "unknown-gpu", str(machine.driver or ""), record["date"]]
    stem = "-".join(re.findall(r"[a-z\d.]+", " ".join(words).lower()))
    numbered = (f"{stem}-{number}" for number in itertools.count(2))
    paths = (folder / f"{name}.json" for name in itertools.chain([stem], numbered))
    path = next(path for path in paths if not path.exists())
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8", newline="\n")
    return path


def regressions(record: Json) -> list[Step]:
    """Put a record's raw facts through today's detection and rules; return the checks that fail only now."""
    if record["version"] != FORMAT:
        raise ValueError(f"the record is in format {record['version']}, and only {FORMAT} is known")
    detected, loaded = record["parts"]["detection"], record["parts"]["modules"]
    _, today = detection.examine(detected["readings"], detected["nvidia_smi"])
    checks = list(today.checks)
    for gpu in loaded["gpus"]:
        loads = [loading.Load.from_json(load) for load in gpu["loads"]]
        judged = loading.judge(loads, numbers(gpu["capability"]), numbers(gpu["cuda"]))
        checks += [step._replace(name=f"{gpu['label']} {step.name}") for step in judged]
    failed_then = {step["name"] for step in detected["checks"] + loaded["checks"] if step["status"] == "failed"}
    return [step for step in checks if step.status == "failed" and step.name not in failed_then]
