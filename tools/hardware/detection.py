"""Part 1: compare what envbuilder detects with what nvidia-smi says.

The comparison has no I/O, so that a record's readings can be put through it again.
"""

from collections.abc import Callable, Iterator, Sequence

from envbuilder.machine import live
from envbuilder.machine.model import Gpu, Machine
from envbuilder.machine.readings import Readings, parse_readings
from envbuilder.model.documents import Json
from envbuilder.model.findings import errors_in
from envbuilder.model.steps import Step
from envbuilder.model.versions import show
from tools.hardware import smi
from tools.hardware.parts import Part, check, skip
from tools.hardware.smi import SmiGpu

_ROUNDING_MIB = 1
# libcuda's total leaves out what the driver and ECC take. It is all that there is without NVML.
_LEAST_SHARE_FOR_CUDA = 0.85


def examine(raw_readings: Json, smi_answers: Json | None) -> tuple[Machine, Part]:
    """Return the machine that `live.detect` makes of these readings, and how it compares with nvidia-smi's answers."""
    readings = parse_readings(raw_readings)
    machine = live.interpret(readings)
    checks = [_health(machine), *_against_smi(machine, readings, smi_answers)]
    return machine, Part(checks, {"machine": machine.to_json(), "readings": raw_readings, "nvidia_smi": smi_answers})


def has_no_gpu(machine: Machine, smi_answers: Json | None) -> bool:
    """Return whether envbuilder and nvidia-smi agree that there is nothing to test."""
    smi_lists_one = smi_answers is not None and bool(smi.parse(smi_answers).gpus)
    return any(item.code == "no-gpu" for item in machine.findings) and not smi_lists_one


def _health(machine: Machine) -> Step:
    faults = [f"{item.message} [{item.code}]" for item in errors_in(machine.findings)]
    return check("health", not faults, "; ".join(faults) or str(machine))


def _against_smi(machine: Machine, readings: Readings, answers: Json | None) -> Iterator[Step]:
    has_nvml = not readings.nvml.exception
    if not has_nvml:
        yield skip("NVML", f"it could not be asked, so detection went by libcuda alone: {readings.nvml.exception}")
    if answers is None:
        yield skip("nvidia-smi", "it is not installed, so there is nothing to compare with")
        return
    if failure := smi.why_it_failed(answers):
        yield check("nvidia-smi", False, failure)
        return

    listing = smi.parse(answers)
    yield _driver(machine, listing, has_nvml)
    yield _cuda(machine, readings, listing)
    yield _count(machine, listing.gpus, has_nvml)
    yield _visible(machine, listing.gpus, readings.system.visible_devices)

    unmatched = list(listing.gpus)
    for position, gpu in enumerate([*machine.gpus, *machine.hidden_gpus]):
        is_visible = position < len(machine.gpus)
        label = f"GPU:{position}" if is_visible else f"hidden GPU:{position - len(machine.gpus)}"
        from_cuda = readings.cuda.gpus[position] if is_visible and position < len(readings.cuda.gpus) else None
        cuda_uuid = from_cuda.uuid if from_cuda else None
        twin = _twin_of(gpu, cuda_uuid, unmatched)
        if not twin:
            yield check(f"{label} identity", False, f"nvidia-smi lists no such {gpu.name}")
            continue
        unmatched.remove(twin)
        yield from _gpu_checks(label, gpu, twin, has_nvml)


def _compared(name: str, ours: object, theirs: object) -> Step:
    if theirs is None:
        return skip(name, f"nvidia-smi does not report it; envbuilder has {ours}")
    return check(name, ours == theirs, str(ours) if ours == theirs else _both(ours, theirs))


def _both(ours: object, theirs: object) -> str:
    return f"envbuilder has {ours}, and nvidia-smi {theirs}"


def _driver(machine: Machine, listing: smi.Listing, has_nvml: bool) -> Step:
    if not machine.driver and not has_nvml:
        return skip("driver", "only NVML tells it here")
    theirs = listing.gpus[0].driver if listing.gpus else None
    return _compared("driver", machine.driver.text if machine.driver else None, theirs)


def _cuda(machine: Machine, readings: Readings, listing: smi.Listing) -> Step:
    ours = show(machine.max_cuda) if machine.max_cuda else None
    # A forward-compatibility package brings a libcuda that is newer than the driver's own.
    is_compatibility_package = "compat" in (readings.cuda.path or "")
    if is_compatibility_package and ours != listing.cuda:
        return skip("CUDA", f"a forward-compatibility library is loaded: {_both(ours, listing.cuda)}")
    return _compared("CUDA", ours, listing.cuda)


def _count(machine: Machine, listed: Sequence[SmiGpu], has_nvml: bool) -> Step:
    if not has_nvml:
        return skip("count", "only NVML lists the GPUs that CUDA does not")
    return _compared("count", len(machine.gpus) + len(machine.hidden_gpus), len(listed))


def _visible(machine: Machine, listed: Sequence[SmiGpu], variable: str | None) -> Step:
    """Compare the GPUs that CUDA is given with those that CUDA_VISIBLE_DEVICES picks from nvidia-smi's list."""
    if any(gpu.has_mig for gpu in listed):
        return skip("visible", "with MIG, CUDA lists some of the instances in place of the GPUs")
    picked = _picked_by(variable, listed)
    ours = [gpu.uuid for gpu in machine.gpus]
    # CUDA may number the GPUs otherwise than nvidia-smi does, so only UUIDs say which ones are meant.
    is_by_uuid = variable is not None and all(entry.strip().startswith("GPU-") for entry in variable.split(","))
    if is_by_uuid and all(ours):
        return _compared("visible", ours, [gpu.uuid for gpu in picked])
    return _compared("visible", len(ours), len(picked))


def _picked_by(variable: str | None, listed: Sequence[SmiGpu]) -> list[SmiGpu]:
    """Return the GPUs that the variable names, up to its first entry that does not name one more."""
    if variable is None:
        return list(listed)
    picked: list[SmiGpu] = []
    for entry in map(str.strip, variable.split(",")):
        if entry.isdecimal():
            named = [gpu for gpu in listed if gpu.number == int(entry)]
        else:
            named = [gpu for gpu in listed if entry.startswith("GPU-") and (gpu.uuid or "").startswith(entry)]
        if len(named) != 1 or named[0] in picked:
            break
        picked += named
    return picked


def _twin_of(gpu: Gpu, cuda_uuid: str | None, listed: Sequence[SmiGpu]) -> SmiGpu | None:
    """Find a GPU in nvidia-smi's list. libcuda's own UUID comes first, so that a wrong match of ours shows."""
    tests: list[Callable[[SmiGpu], bool]] = [
        lambda other: bool(cuda_uuid) and (other.uuid or "").replace("-", "") == f"GPU{cuda_uuid}",
        lambda other: bool(gpu.uuid) and other.uuid == gpu.uuid,
        lambda other: other.name == gpu.name or _is_instance_of(gpu, other),
    ]
    return next((other for fits in tests for other in listed if fits(other)), None)


def _is_instance_of(gpu: Gpu, whole: SmiGpu) -> bool:
    return whole.has_mig and gpu.name.startswith(f"{whole.name} MIG ")


def _gpu_checks(label: str, gpu: Gpu, twin: SmiGpu, has_nvml: bool) -> Iterator[Step]:
    is_instance = _is_instance_of(gpu, twin)
    if is_instance:
        yield skip(f"{label} name", f"{gpu.name} is an instance of nvidia-smi's {twin.name}")
    else:
        yield _compared(f"{label} name", gpu.name, twin.name)
    if has_nvml:
        yield _compared(f"{label} UUID", gpu.uuid, twin.uuid)
    yield _compared(f"{label} capability", show(gpu.capability) if gpu.capability else None, twin.capability)
    yield _memory(f"{label} memory", gpu.memory_mib, twin.memory_mib, is_instance, has_nvml)
    if gpu.compute_mode:  # libcuda tells it, and so only of the GPUs that it has
        yield _compared(f"{label} compute mode", gpu.compute_mode, twin.compute_mode)


def _memory(name: str, ours: int | None, theirs: int | None, is_instance: bool, has_nvml: bool) -> Step:
    if ours is None or theirs is None or ours == theirs:
        return _compared(name, ours, theirs)
    if is_instance:
        least = 1.0
    elif has_nvml:
        least = theirs - _ROUNDING_MIB
    else:
        least = theirs * _LEAST_SHARE_FOR_CUDA
    return check(name, least <= ours <= theirs + _ROUNDING_MIB, _both(ours, theirs))
