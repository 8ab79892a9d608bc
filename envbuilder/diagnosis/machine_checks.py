"""Check the state of this machine's GPUs, whatever environment uses them."""

import contextlib
import sys
from collections.abc import Iterator, Sequence

from envbuilder.frameworks.memory import shortage_fix
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import Framework

_SMALL_MEMORY_MIB = 2500
# With less free than either of these, a program will not even start.
_LEAST_FREE_MIB = 500
_LEAST_FREE_SHARE = 0.1
_MOST_PROCESSES_NAMED = 8

# Windows calls its watchdog Timeout Detection and Recovery.
_TDR_KEY = r"SYSTEM\CurrentControlSet\Control\GraphicsDrivers"
_TDR_LEVEL_OFF = 0
_TDR_DEFAULT_SECONDS = 2


def check_gpu_memory(machine: Machine, frameworks: Sequence[Framework]) -> Iterator[Finding]:
    """Report each GPU whose memory is small, or more than half taken."""
    for gpu in machine.gpus:
        total = gpu.memory_mib
        if not total:
            continue
        used = gpu.used_mib or sum(size or 0 for _, _, size in gpu.processes)
        if used > total / 2:
            yield _memory_held(gpu, used, total, frameworks)
        if total < _SMALL_MEMORY_MIB:
            message = f"the {gpu.name} has only {total} MiB of memory"
            yield finding("gpu-memory-small", "warning", message, shortage_fix(frameworks))


def _memory_held(gpu: Gpu, used: int, total: int, frameworks: Sequence[Framework]) -> Finding:
    message = f"other processes hold {used} of the {gpu.name}'s {total} MiB"
    if gpu.processes:
        message += f": {_largest_processes(gpu)}"
    fix = shortage_fix(frameworks, first="end them, or choose another GPU with `envbuilder run --gpus N`")
    is_full = total - used < max(_LEAST_FREE_MIB, total * _LEAST_FREE_SHARE)
    return finding("gpu-memory-held", "error" if is_full else "warning", message, fix)


def _largest_processes(gpu: Gpu) -> str:
    """Name the processes that hold most of a GPU's memory."""
    sizes = {f"{name} (process {pid})": size or 0 for pid, name, size in gpu.processes}
    largest = sorted(sizes, key=lambda process: sizes[process], reverse=True)[:_MOST_PROCESSES_NAMED]
    return ", ".join(f"{process}: {sizes[process]} MiB" if sizes[process] else process for process in largest)


def check_watchdog(machine: Machine) -> Iterator[Finding]:
    """Note a GPU on which long kernels are ended because it drives a display."""
    settings = _tdr_settings()
    watched = next((gpu for gpu in machine.gpus if gpu.watchdog or gpu.driver_model == "WDDM"), None)
    if not watched or settings.get("TdrLevel") == _TDR_LEVEL_OFF:
        return
    limit = f"{settings.get('TdrDelay', _TDR_DEFAULT_SECONDS)} s" if machine.os == "windows" else "a few seconds"
    message = f"the {watched.name} is under the display's watchdog, which ends any kernel that runs over {limit}"
    fix = "only if launches time out: see `envbuilder explain log-watchdog`"
    evidence = [f"{name} = {value}" for name, value in settings.items()]
    yield finding("display-watchdog", "note", message, fix, *evidence)


def _tdr_settings() -> dict[str, int]:
    """Return those of the watchdog's settings that Windows's registry has."""
    values: dict[str, int] = {}
    if sys.platform == "win32":
        import winreg

        for name in ("TdrLevel", "TdrDelay"):
            with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _TDR_KEY) as key:
                values[name], _ = winreg.QueryValueEx(key, name)
    return values
