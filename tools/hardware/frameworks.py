"""Part 3, first half: verify on each GPU the frameworks that this Python, or the one on PATH, already has."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence

from envbuilder.cuda.names import VISIBLE_DEVICES
from envbuilder.frameworks.tensorflow import probe, verification
from envbuilder.machine.model import Machine
from envbuilder.model.documents import Json
from envbuilder.model.steps import Step
from envbuilder.system import processes
from envbuilder.verify.report import ProbeOutput, read_report
from envbuilder.verify.runner import GPU_SECONDS
from envbuilder.verify.slots import Slot, every_slot
from tools.hardware.children import run_module
from tools.hardware.parts import Part, check, ending, skip

_SECONDS_TO_LIST = 60.0
# Left alone, JAX and TensorFlow take most of a GPU's memory, which others may be using.
_VARIABLES = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
_CPU_ONLY = "is a CPU-only build"  # in the probe's words


def examine(machine: Machine) -> Part:
    slots = every_slot(machine.gpus, os.environ.get(VISIBLE_DEVICES))
    checks: list[Step] = []
    pythons = []
    for python, found in _pythons().items():
        if not found:
            checks.append(skip("frameworks", f"{python} could not list its packages; it must be 3.7 or later"))
            continue
        pythons.append({"version": found["version"], "frameworks": list(found["frameworks"])})
        for name, place in found["frameworks"].items():
            for slot in slots:
                # The probe accepts no TensorFlow from outside its Python's prefix, such as one in ~/.local.
                if name == "tensorflow" and place["is_in_prefix"]:
                    steps = list(_probe_tensorflow(python, slot, slots))
                else:
                    steps = [_convolve(python, name, slot)]
                label = f"{slot.label} {name} (Python {found['version']})"
                checks += [step._replace(name=f"{label} {step.name}") for step in steps]
    return Part(checks or [skip("frameworks", "found no TensorFlow, PyTorch or JAX")], {"pythons": pythons})


def _pythons() -> dict[str, Json]:
    """Return what each distinct Python has, by its program; nothing if it gave no answer.

    Links are not followed, which would leave a venv.
    """
    by_prefix: dict[str, tuple[str, Json]] = {}
    for python in dict.fromkeys([sys.executable, shutil.which("python3") or shutil.which("python")]):
        if python:
            found, _ = run_module(python, "inventory", {}, os.environ, _SECONDS_TO_LIST)
            by_prefix.setdefault(found.get("prefix", python), (python, found))
    return dict(by_prefix.values())


def _variables_for(slot: Slot) -> dict[str, str]:
    return _VARIABLES | dict(os.environ) | slot.variables()


def _convolve(python: str, framework: str, slot: Slot) -> Step:
    answer, done = run_module(python, "convolution", {"framework": framework}, _variables_for(slot), GPU_SECONDS)
    if not answer:
        return check("convolution", False, f"the process {ending(done)}")
    return Step("convolution", answer["status"], answer["detail"])


def _probe_tensorflow(python: str, slot: Slot, slots: Sequence[Slot]) -> Iterator[Step]:
    """Yield the steps of envbuilder's own probe, but for that of the libraries, which needs a lock."""
    request = {"libraries": [], "gpu": slot.gpu.name, "capabilities": [each.gpu.capability or () for each in slots]}
    command = [python, os.path.abspath(probe.__file__), json.dumps(request)]
    done = processes.run(command, env=_variables_for(slot) | verification.PROBE_VARIABLES, timeout=GPU_SECONDS)
    output = ProbeOutput(done.status, done.errors + done.output, GPU_SECONDS)
    if output.why_busy:
        yield skip("import", f"the GPU is busy: {output.why_busy}")
        return
    steps = read_report(output, on_gpu=True, has_xla=False).steps
    if _CPU_ONLY in steps[0].detail:
        yield skip("import", steps[0].detail)
        return
    yield from (step for step in steps if step.name != "libraries")
