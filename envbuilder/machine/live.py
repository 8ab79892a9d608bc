"""The machine that the probe finds: one account of its GPUs and driver, out of sources that may disagree."""

import re
import sys
from collections.abc import Sequence

from envbuilder.machine import drivers, health, names, probe, text
from envbuilder.machine.collecting import collect_readings
from envbuilder.machine.model import Gpu, Machine
from envbuilder.machine.readings import Readings, SystemReading, parse_readings, parse_system, seen_gpu
from envbuilder.model.findings import errors_in, worst_first
from envbuilder.model.versions import Driver, Numbers, first_driver_among
from envbuilder.system import pasted

# How the UUIDs in CUDA_VISIBLE_DEVICES start: of a whole GPU, and of a MIG instance.
_GPU_UUID = "GPU-"
_MIG_UUID = "MIG-"


def detect(python: str = sys.executable, variables: dict[str, str] | None = None) -> Machine:
    """Return this machine, as `python` sees it with these variables. With one card it takes at most 20 s."""
    return interpret(parse_readings(collect_readings(python, variables)))


def host_system() -> Machine:
    """Return this machine's system, without asking the driver anything."""
    return _without_gpus(parse_system(probe.read_system()))


def interpret(readings: Readings) -> Machine:
    """Return the machine that the readings are of, with a finding for whatever is wrong with it."""
    from_smi = text.read_machine(pasted.Pasted(readings.smi.output), prose=False) if readings.smi else Machine()
    listed = _listed_gpus(readings, from_smi)
    visible = visible_among(listed, readings.system.visible_devices)
    if _is_cuda_believed(readings, listed, visible):
        gpus, hidden = _merge(readings.cuda.gpus, listed)
    else:
        gpus = visible
        # By identity, since two cards of one model may be equal in all that is known of them.
        hidden = [gpu for gpu in listed if not any(gpu is other for other in visible)]
    machine = _without_gpus(readings.system)._replace(
        gpus=tuple(gpus),
        driver=_driver(readings, from_smi),
        max_cuda=_reported_max_cuda(readings, from_smi),
        hidden_gpus=tuple(hidden),
        has_hardware=bool(listed) or _shows_hardware(readings),
        libcuda=readings.cuda.path,
        has_nvml=_does_nvml_work(readings),
    )

    # An error explains whatever else is missing, so the search for causes ends with the first.
    findings = health.driver_faults(readings)
    if not errors_in(findings):
        findings += errors_in(from_smi.findings) or health.missing_parts(readings, machine)
    if not errors_in(findings):
        findings += health.gpus_unseen_by_cuda(readings.cuda, expected=len(visible))
    findings += health.unusual_setups(readings)
    findings += health.prohibited_gpus(machine)
    findings += names.warn_of_unidentified(machine.gpus)
    return machine._replace(findings=tuple(worst_first(findings)), max_cuda=drivers.max_cuda(machine))


def _without_gpus(system: SystemReading) -> Machine:
    return Machine(os=system.os, arch=system.arch, glibc=system.glibc, avx=system.avx, probed=True)


def _listed_gpus(readings: Readings, from_smi: Machine) -> list[Gpu]:
    """Return all the machine's GPUs, hidden or not. Where the driver names none, the system's names must do."""
    if readings.has_only_nvml_crashed:  # its list may be cut short
        return []
    listed = readings.nvml.gpus or list(from_smi.gpus)
    if listed or readings.cuda.gpus:
        return listed
    return [seen_gpu(name) for name in readings.module_gpu_names or readings.system.card_names]


def _does_nvml_work(readings: Readings) -> bool | None:
    """Return whether a framework can use NVML. That is known only where CUDA works, and our own call did not fail."""
    if not readings.cuda.gpus or readings.nvml.exception:
        return None
    return bool(readings.nvml.gpus) and not readings.has_only_nvml_crashed


def _is_cuda_believed(readings: Readings, listed: list[Gpu], visible: list[Gpu]) -> bool:
    """Return whether libcuda's GPUs are the ones to report: it has some, and no more than it should have.

    It cannot be checked where nothing else lists GPUs, or where the variable names MIG instances.
    """
    if not readings.cuda.gpus:
        return False
    if not listed or _MIG_UUID in (readings.system.visible_devices or ""):
        return True
    return len(readings.cuda.gpus) <= len(visible)


def _merge(from_cuda: list[Gpu], listed: list[Gpu]) -> tuple[list[Gpu], list[Gpu]]:
    """Return libcuda's GPUs with NVML's details, and then the listed GPUs that libcuda does not have."""
    merged = []
    unmatched = list(listed)
    for gpu in from_cuda:
        if twin := _twin_of(gpu, unmatched):
            unmatched.remove(twin)
            merged.append(_with_details(gpu, twin))
        else:
            merged.append(gpu._replace(uuid=None))  # libcuda's bare digits are not a UUID as users know it
    return merged, unmatched


def _twin_of(from_cuda: Gpu, listed: list[Gpu]) -> Gpu | None:
    """Find one of libcuda's GPUs among NVML's, by its UUID or else its name. The two number GPUs differently."""
    for gpu in listed:
        if from_cuda.uuid and (gpu.uuid or "").replace("-", "").endswith(from_cuda.uuid):
            return gpu
    return next((gpu for gpu in listed if from_cuda.name.startswith(gpu.name)), None)


def _with_details(from_cuda: Gpu, twin: Gpu) -> Gpu:
    is_whole_gpu = twin.name == from_cuda.name  # a MIG instance has its own name and share of the memory
    return twin._replace(
        name=from_cuda.name,
        capability=from_cuda.capability or twin.capability,
        memory_mib=twin.memory_mib if is_whole_gpu and twin.memory_mib else from_cuda.memory_mib,
        watchdog=from_cuda.watchdog,
        multiprocessors=from_cuda.multiprocessors,
        has_vmm=from_cuda.has_vmm,
        compute_mode=from_cuda.compute_mode,
    )


def _driver(readings: Readings, from_smi: Machine) -> Driver | None:
    """Return the driver's version as its libraries give it, or else as the system does."""
    from_libraries = first_driver_among([readings.nvml.driver]) or from_smi.driver
    return from_libraries or first_driver_among([readings.system.module_version, *readings.system.card_drivers])


def _reported_max_cuda(readings: Readings, from_smi: Machine) -> Numbers | None:
    """Return the newest CUDA that the driver says it runs. A working libcuda knows best, since frameworks call it."""
    if readings.cuda.gpus and readings.cuda.max_cuda:
        return readings.cuda.max_cuda
    return readings.nvml.max_cuda or from_smi.max_cuda


def _shows_hardware(readings: Readings) -> bool:
    """Return whether there is any sign of a GPU besides a listing of it."""
    system, nvml = readings.system, readings.nvml
    return bool(readings.cuda.gpus or nvml.lost or nvml.refused or system.has_module or system.is_jetson)


def visible_among(gpus: Sequence[Gpu], variable: str | None) -> list[Gpu]:
    """Return the GPUs that a value of CUDA_VISIBLE_DEVICES picks, in its order.

    As in CUDA, the first entry that fits no GPU, several, or one that is picked already, ends the list.
    """
    if variable is None:
        return list(gpus)
    picked: list[int] = []
    for entry in variable.split(","):
        entry = entry.strip()
        if entry.startswith(_MIG_UUID) and not picked:
            return list(gpus)  # only libcuda can tell which GPU an instance is on
        index = _index_named_by(entry, gpus)
        if index is None or index in picked:
            break
        picked.append(index)
    return [gpus[index] for index in picked]


def _index_named_by(entry: str, gpus: Sequence[Gpu]) -> int | None:
    """Return the index of the one GPU that an entry names, by its index or by the start of its UUID."""
    if number := re.match(r"\+?\d{1,6}", entry, re.ASCII):
        index = int(number.group())
        return index if index < len(gpus) else None
    if not entry.startswith(_GPU_UUID):
        return None
    fitting = [index for index, gpu in enumerate(gpus) if (gpu.uuid or "").startswith(entry)]
    return fitting[0] if len(fitting) == 1 else None
