"""Start the probe, here or through a command prefix, and read its report."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from envbuilder.catalog.model import Catalog
from envbuilder.environment import launch
from envbuilder.environment.generation import Generation
from envbuilder.environment.layout import python_of
from envbuilder.environment.store import Environment
from envbuilder.frameworks.tensorflow import probe
from envbuilder.machine.model import Gpu
from envbuilder.model.versions import show
from envbuilder.selection.release_rules import library_files
from envbuilder.system import processes
from envbuilder.system.templates import render

# Compiling all of TensorFlow's PTX for a new GPU has been reported to take half an hour.
GPU_SECONDS, CPU_SECONDS = 2700.0, 900.0
NO_PREFIX = "ENVBUILDER-NO-PREFIX"


class Step(NamedTuple):
    name: str
    status: str  # passed, failed, warning or skipped
    detail: str = ""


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
        return self.on_gpu and not self.failed and passed >= {"devices", "convolution", "elementwise"}


def request_for(generation: Generation, gpus: Sequence[Gpu], catalog: Catalog) -> dict[str, Any]:
    stack = generation.stack
    locked = {"cudnn": show(stack.cudnn or ())}
    for package in generation.lock.packages:
        # Only packages of a single library carry that library's version.
        stem = package.name.removeprefix("nvidia-").removeprefix("lib").partition("-")[0]
        locked.setdefault(stem, package.version if stem.startswith("cu") else "")
    system = "windows" if generation.record.platform == "win-64" else "linux"
    names = library_files(catalog, stack.cuda or (), stack.cudnn or (), system, parts=True)
    return {
        "libraries": [[stem, name, locked.get(stem)] for stem, name in names.items()],
        "gpus": [[gpu.name, list(gpu.capability or ())] for gpu in gpus],
    }


def _overrides(request: dict[str, Any]) -> dict[str, str]:
    # The log is the evidence for a diagnosis; and TensorFlow passes over GPUs with few cores unless told.
    shown = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_MIN_GPU_MULTIPROCESSOR_COUNT": "1", "PYTHONIOENCODING": "utf-8"}
    return shown if request["gpus"] else shown | {"CUDA_VISIBLE_DEVICES": "-1"}


def run_here(
    environment: Environment, generation: Generation, request: dict[str, Any], limit: float
) -> tuple[int | None, str]:
    env = launch.variables_for(environment, generation, warming=True) | _overrides(request)
    command = [str(python_of(generation.prefix)), os.path.abspath(probe.__file__), json.dumps(request)]
    status, output, errors = processes.run(launch.command_line(generation.prefix, command, env), env=env, timeout=limit)
    return status, errors + output


def run_through(
    via: Sequence[str], generation: Generation, request: dict[str, Any], limit: float
) -> tuple[int | None, str]:
    from envbuilder.machine.remote import run_script

    script = render(
        "verify.sh",
        prefix=str(generation.prefix),
        missing=NO_PREFIX,
        variables=_overrides(request),
        request=shlex.quote(json.dumps(request)),
        source=Path(probe.__file__).read_text(encoding="utf-8"),
    )
    return run_script(via, script, limit)


def read_report(status: int | None, output: str, on_gpu: bool, has_xla: bool, limit: float) -> Report:
    """A step that never reported has failed: silence is not a pass. Without `has_xla`, that step only warns."""
    said, log = {}, []
    for line in output.splitlines():
        try:
            step = Step(**json.loads(line.partition(probe.MARK)[2]))
            said[step.name] = step
            log += [f"{step.name} failed: {step.detail}"] if step.status == "failed" else []
        except (ValueError, TypeError):
            log += [line] if line.strip() else []
    if not on_gpu and re.search(
        r"ImportError: .{0,20}(libcuda\.so\.1|nvcuda\.dll)", said.get("import", Step("", "")).detail
    ):
        why = "before 1.14, TensorFlow cannot be imported without the NVIDIA driver"
        return Report([Step(name, "skipped", why) for name in probe.STEPS], on_gpu, "\n".join(log) + "\n")
    ending = f"gave no answer within {limit:.0f} s" if status is None else processes.describe_exit(status)
    steps, is_over = [], False
    for name in probe.STEPS:
        step = said.get(name, Step(name, "running"))
        if is_over:
            step = Step(name, "skipped", "an earlier step failed")
        elif step.status == "running":
            step, is_over = Step(name, "failed", f"TensorFlow {ending}"), True
            log.append(f"{name} failed: {step.detail}")
        steps.append(step._replace(status="warning") if step[:2] == ("xla", "failed") and not has_xla else step)
    return Report(steps, on_gpu, "\n".join(log) + "\n")
