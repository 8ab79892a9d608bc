"""Part 2: offer small modules to the driver, and compare what it loads with what our rules predict."""

import os
import random
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from envbuilder.catalog.model import GpuCode
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.documents import Json
from envbuilder.model.findings import errors_in
from envbuilder.model.steps import Step
from envbuilder.model.versions import Numbers, numbers, show
from tools.hardware import kernel
from tools.hardware.children import run_module
from tools.hardware.modules import KINDS, Kind, modules_for, should_load
from tools.hardware.parts import Part, check, ending, skip

# CUresult in cuda.h. By these a driver says that a module does not suit; any other error is a fault.
_REFUSALS = {
    200: "INVALID_IMAGE",
    209: "NO_BINARY_FOR_GPU",
    218: "INVALID_PTX",
    222: "UNSUPPORTED_PTX_VERSION",
    300: "INVALID_SOURCE",
}
_WHY_BUSY = {2: "its memory is full", 46: "another process holds it"}
# Each of these makes the driver pass over SASS or PTX.
_SWITCHES = ("CUDA_FORCE_PTX_JIT", "CUDA_DISABLE_PTX_JIT", "CUDA_FORCE_JIT", "CUDA_DISABLE_JIT")
_VARIABLES = {"CUDA_MODULE_LOADING": "EAGER", "CUDA_CACHE_DISABLE": "1"}


class Load(NamedTuple):
    """What the driver answered when it was offered a module."""

    module: str
    kind: Kind
    code: GpuCode
    error: int

    def disagreement(self, capability: Numbers, cuda: Numbers) -> str | None:
        """Return how the answer differs from what our rules predict, if it does."""
        is_expected = should_load(self.code, capability, cuda)
        if not self.error:
            return None if is_expected else f"{self.module} loaded, and should not"
        if self.error not in _REFUSALS:
            return f"{self.module} gave error {self.error}, which is no refusal"
        return f"{self.module} should load, and gave {_REFUSALS[self.error]}" if is_expected else None

    def to_json(self) -> Json:
        code = {"sass": " ".join(self.code.sass), "ptx": " ".join(self.code.ptx), "isa": show(self.code.isa)}
        return {"module": self.module, "kind": self.kind, **code, "error": self.error}

    @classmethod
    def from_json(cls, stored: Json) -> "Load":
        code = GpuCode(tuple(stored["sass"].split()), tuple(stored["ptx"].split()), numbers(stored["isa"]))
        return cls(stored["module"], stored["kind"], code, stored["error"])


class Trial(NamedTuple):
    """How the modules fared on one GPU."""

    checks: list[Step]
    loads: Sequence[Load] = ()
    has_answered: bool = False  # for every module
    has_computed: bool = False
    is_skipped: bool = False

    def to_json(self) -> Json:
        loads = [load.to_json() for load in self.loads]
        return {"answered": self.has_answered, "computed": self.has_computed, "loads": loads}


def examine(machine: Machine, seconds: float) -> Part:
    """Try the modules on one free GPU of each kind."""
    if errors_in(machine.findings):
        return Part([skip("modules", "the driver is broken")], {"gpus": []})
    if not machine.gpus:
        return Part([skip("modules", "CUDA is given no GPU; see CUDA_VISIBLE_DEVICES")], {"gpus": []})
    kinds: dict[tuple[str, Numbers | None], list[int]] = defaultdict(list)
    for position, gpu in enumerate(machine.gpus):
        kinds[gpu.name, gpu.capability].append(position)

    checks, tried = [], []
    for (name, capability), positions in kinds.items():
        for position in positions:
            trial = _try_gpu(machine, position, seconds)
            label = f"GPU:{position}"
            checks += [step._replace(name=f"{label} {step.name}") for step in trial.checks]
            if not trial.is_skipped:
                versions = {"capability": show(capability or ()), "cuda": show(machine.max_cuda or ())}
                tried.append({"label": label, "name": name, **versions, **trial.to_json()})
                break
    return Part(checks, {"gpus": tried})


def _try_gpu(machine: Machine, position: int, seconds: float) -> Trial:
    gpu, cuda = machine.gpus[position], machine.max_cuda
    if not (gpu.capability and cuda and machine.libcuda):
        return Trial([check("context", False, "detection gave no compute capability, CUDA version or libcuda")])

    modules = modules_for(gpu.capability, cuda)
    number = random.randrange(1, 2**30)  # so that only a driver that runs the kernel can give its result
    images = {f"{module.kind}: {module.name}": module.image.hex() for module in modules}
    request = {"library": machine.libcuda, "position": position, "images": images, "number": number}
    variables = {name: value for name, value in os.environ.items() if name not in _SWITCHES} | _VARIABLES
    answer, done = run_module(sys.executable, "loader", request, variables, seconds)

    if not answer:
        return Trial([check("context", False, f"the process that asked for it {ending(done)}")])
    if error := answer["context"]:
        if why := _why_busy(gpu, error):
            return Trial([skip("context", f"the GPU is busy: {why}")], is_skipped=True)
        return Trial([check("context", False, f"the driver gave error {error}")])

    answered = zip(modules, answer["loads"], strict=False)  # cut short by a crash
    loads = [Load(module.name, module.kind, module.code, error) for module, error in answered]
    if done.status != 0:
        doing = f"loading {modules[len(loads)].name}" if len(loads) < len(modules) else "launching the kernels"
        return Trial([check("driver", False, f"while {doing}, the process {ending(done)}")], loads)
    launches = _launch_check(answer["launches"], kernel.result_for(number))
    checks = [*judge(loads, gpu.capability, cuda), launches]
    return Trial(checks, loads, has_answered=True, has_computed=launches.status == "passed")


def _why_busy(gpu: Gpu, error: int) -> str | None:
    return "its compute mode allows no process" if gpu.compute_mode == "prohibited" else _WHY_BUSY.get(error)


def judge(loads: Sequence[Load], capability: Numbers, cuda: Numbers) -> Iterator[Step]:
    """Yield a check for each kind of module. It has no I/O, so that a record's answers can be judged again."""
    for kind in KINDS:
        alike = [load for load in loads if load.kind == kind]
        if not alike:
            yield skip(kind, "none of ours suits so old a driver or GPU")
            continue
        disagreements = [text for load in alike if (text := load.disagreement(capability, cuda))]
        refused = sum(1 for load in alike if load.error)
        agreement = f"{len(alike) - refused} loaded and {refused} refused, as predicted"
        yield check(kind, not disagreements, "\n".join(disagreements) or agreement)


def _launch_check(launches: Json, expected: int) -> Step:
    if not launches:
        return skip("launch", "no module loaded")
    wrong = {name: launch for name, launch in launches.items() if launch["error"] or launch["value"] != expected}
    if not wrong:
        return check("launch", True, f"each of {len(launches)} kernels wrote the right value")
    name, first = next(iter(wrong.items()))
    what = f"gave error {first['error']}" if first["error"] else f"wrote {first['value']}, not {expected}"
    return check("launch", False, f"{len(wrong)} of {len(launches)} kernels went wrong; the first ({name}) {what}")
