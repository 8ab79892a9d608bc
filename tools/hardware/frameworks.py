"""Part 3, first half: do what `verify --env` does for this Python and for the one on PATH, on every GPU."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from envbuilder.cuda.names import VISIBLE_DEVICES
from envbuilder.diagnosis.python_environment import PythonEnvironment
from envbuilder.frameworks.probing.protocol import CPU_ONLY_BUILD
from envbuilder.machine.model import Machine
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError
from envbuilder.model.steps import Step
from envbuilder.model.versions import show
from envbuilder.verify.any_environment import AnyEnvironment, look_into
from envbuilder.verify.slots import Slot, every_slot
from envbuilder.verify.subject import Subject
from tools.hardware.parts import Part, skip


def examine(machine: Machine) -> Part:
    slots = every_slot(machine.gpus, os.environ.get(VISIBLE_DEVICES))
    checks: list[Step] = []
    pythons: dict[Path, Json] = {}  # by prefix
    for python in filter(None, dict.fromkeys([sys.executable, shutil.which("python3") or shutil.which("python")])):
        try:
            environment = look_into(PythonEnvironment(Path(python), dict(os.environ)))
            if environment.prefix in pythons:
                continue
            facts = pythons[environment.prefix] = {"version": show(environment.version), "frameworks": []}
            subject = environment.subject()
        except InputError as error:
            checks.append(skip("frameworks", str(error)))
            continue
        facts["frameworks"] = list(subject.frameworks)
        checks += _checks_of(environment, subject, slots)
    return Part(checks, {"pythons": list(pythons.values())})


def _checks_of(environment: AnyEnvironment, subject: Subject, slots: Sequence[Slot]) -> Iterator[Step]:
    """Yield the steps that were taken on the GPUs. A build without CUDA says nothing against envbuilder."""
    label = f"Python {show(environment.version)}"
    probed = environment.probe(subject, slots)
    for slot, why in probed.busy.items():
        yield skip(f"{label} {slot.label}", f"the GPU is busy: {why}")
    start = f"{subject.frameworks[0]}:" if len(subject.frameworks) == 1 else ""  # as several have it anyway
    for step in probed.report.steps if probed.free else ():
        name = f"{label} {start}{step.name}"
        yield skip(name, step.detail) if CPU_ONLY_BUILD in step.detail else step._replace(name=name)
