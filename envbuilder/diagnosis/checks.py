"""The checks of a live `doctor`. They only read."""

from __future__ import annotations

import contextlib
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from envbuilder.diagnosis import libraries
from envbuilder.diagnosis.examination import InstalledStack
from envbuilder.diagnosis.logs import diagnose_text
from envbuilder.diagnosis.signatures import MEMORY_FIX
from envbuilder.environment.drift import drift_finding, find_drift
from envbuilder.environment.generation import Generation
from envbuilder.machine.model import Machine
from envbuilder.model.findings import Finding, finding
from envbuilder.model.versions import numbers
from envbuilder.selection.rules import judge
from envbuilder.system import processes

T = TypeVar("T")

SMALL_MIB = 2500


def guarded(check: Callable[[T], Iterator[Finding]], subject: T) -> list[Finding]:
    found: list[Finding] = []
    try:
        found.extend(check(subject))
    except Exception as error:  # broad on purpose: a later check may be the one that names the cause
        message = f"the check of {check.__name__.replace('_', ' ')} could not finish: {type(error).__name__}: {error}"
        found.append(
            finding("check-crashed", "warning", message, "please report this, with `envbuilder doctor --report`")
        )
    return found


def gpu_memory(machine: Machine) -> Iterator[Finding]:
    for gpu in (gpu for gpu in machine.gpus if gpu.memory_mib):
        total = gpu.memory_mib or 0
        used = gpu.used_mib or sum(size or 0 for _, _, size in gpu.processes)
        if used > total / 2:
            largest = sorted(gpu.processes, key=lambda process: -(process[2] or 0))[:8]
            users = [f"{name} (process {pid})" + (f": {size} MiB" if size else "") for pid, name, size in largest]
            message = f"other processes hold {used} of the {gpu.name}'s {total} MiB" + (
                f": {', '.join(users)}" if users else ""
            )
            fix = "end them, or choose another GPU with `envbuilder run --gpus N`\n" + MEMORY_FIX.partition("\n")[2]
            yield finding(
                "gpu-memory-held", "error" if total - used < max(500, total / 10) else "warning", message, fix
            )
        if total < SMALL_MIB:
            yield finding("gpu-memory-small", "warning", f"the {gpu.name} has only {total} MiB of memory", MEMORY_FIX)


def _timeout_settings() -> dict[str, int]:
    values: dict[str, int] = {}
    if sys.platform == "win32":
        import winreg

        for name in ("TdrLevel", "TdrDelay"):
            path = r"SYSTEM\CurrentControlSet\Control\GraphicsDrivers"
            with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
                values[name] = winreg.QueryValueEx(key, name)[0]
    return values


def watchdog(machine: Machine) -> Iterator[Finding]:
    settings = _timeout_settings()
    watched = [gpu for gpu in machine.gpus if gpu.watchdog or gpu.driver_model == "WDDM"]
    if watched and settings.get("TdrLevel") != 0:
        limit = f"{settings.get('TdrDelay', 2)} s" if machine.os == "windows" else "a few seconds"
        message = f"the {watched[0].name} is under the display's watchdog, which ends any kernel that runs over {limit}"
        fix = "only if launches time out: see `envbuilder explain log-watchdog`"
        yield finding(
            "display-watchdog", "note", message, fix, *(f"{name} = {value}" for name, value in settings.items())
        )


def packages(examination: InstalledStack) -> Iterator[Finding]:
    installed = examination.installed
    if not examination.listed.tensorflow:
        message = f"TensorFlow is not installed in {installed.prefix}"
        yield finding(
            "tensorflow-absent", "error", message, "name another environment with --env, or: envbuilder create"
        )
    yield from libraries.overlapping(installed.packages)
    by_pip = [
        name
        for manager, name, _, _ in installed.packages
        if manager == "pip" and re.match(r"nvidia-(cudnn|cublas|cuda-runtime)", name)
    ]
    by_conda = [
        name
        for manager, name, _, _ in installed.packages
        if manager == "conda" and re.fullmatch(r"cudatoolkit|cudnn|libcublas|cuda-cudart", name)
    ]
    if by_pip and by_conda:
        message = f"CUDA libraries come from both pip ({', '.join(by_pip)}) and conda ({', '.join(by_conda)})"
        yield finding("cuda-from-two-sources", "warning", message, "keep one source, or build anew: envbuilder create")


def drift(examination: InstalledStack) -> Iterator[Finding]:
    generation = Generation.read(examination.installed.prefix)
    if generation and (changes := find_drift(generation, every_file=True).changes):
        yield drift_finding(
            "the environment", changes, "`envbuilder install` mends it; add packages with `envbuilder add`"
        )


def cuda_libraries(examination: InstalledStack) -> Iterator[Finding]:
    installed, by_code = examination.installed, dict[str, Finding]()
    for stem, path in examination.resolved.items():
        name, item = examination.wanted[stem], None
        unreached = next((folder for folder in installed.library_folders if (folder / name).is_file()), None)
        if path and not installed.owns(path) and unreached:
            message = f"{name} resolves to {path}, not to the environment's own in {unreached}"
            item = finding("library-outside", "warning", message, f"take {path.parent} off the library path")
        elif not path and unreached:
            setting = (
                f'set "PATH={unreached};%PATH%"'
                if sys.platform == "win32"
                else f"export LD_LIBRARY_PATH={shlex.quote(str(unreached))}:$LD_LIBRARY_PATH"
            )
            message = f"{name} is in {unreached}, where TensorFlow does not look"
            item = finding("library-missing", "error", message, f"{setting}\nor: envbuilder create")
        elif not path:
            other = examination.other_version(stem)
            item = libraries.missing_library(name, other.name if other else None, f"found {other}" if other else "")
        if item:
            first = by_code.setdefault(item.code, item)
            by_code[item.code] = (
                first if first is item else first._replace(evidence=(*first.evidence, f"likewise {name}"))
            )
    yield from by_code.values()


def stack(examination: InstalledStack) -> Iterator[Finding]:
    machine = examination.machine._replace(gpus=examination.machine.gpus or examination.machine.hidden_gpus)
    yield from (
        item for item in judge(machine, examination.stack, examination.catalog) if item.code != "patch-inherits"
    )


def driver_library(examination: InstalledStack) -> Iterator[Finding]:
    """The driver's library belongs to the system. A copy anywhere else is stale the day the driver changes."""
    installed, is_windows = examination.installed, examination.machine.os == "windows"
    name = "nvcuda.dll" if is_windows else "libcuda.so.1"
    first = installed.resolve(name)
    copies = [folder / name for folder in installed.search_path if (folder / name).is_file()]
    for path in dict.fromkeys(copies if is_windows else copies[:1]):
        is_stray = (
            path.parent.name.lower() != "system32"
            if is_windows
            else "stubs" in path.resolve().parts or installed.owns(path)
        )
        if is_stray and not any(
            item.code == "libcuda-shadowed" and str(path) in item.message for item in examination.machine.findings
        ):
            effect = "is loaded in place of" if path == first else "may be loaded by some programs in place of"
            fix = (
                f"delete or rename {path}"
                if is_windows or installed.owns(path)
                else f"take {path.parent} off LD_LIBRARY_PATH"
            )
            yield finding(
                "libcuda-shadowed",
                "error" if path == first else "warning",
                f"{path} {effect} the driver's own library",
                fix,
            )


def windows_dlls(examination: InstalledStack) -> Iterator[Finding]:
    installed = examination.installed
    if examination.machine.os != "windows":
        return
    toolkits = [folder for folder in installed.path_folders() if any(folder.glob("cudart64_*.dll"))]
    if len(toolkits) > 1 and not installed.owns(toolkits[0]):
        message = f"{len(toolkits)} CUDA toolkits are on PATH, and DLLs of the same name come from the first"
        listed = [f"{folder}: {next(folder.glob('cudart64_*.dll')).name}" for folder in toolkits]
        yield finding(
            "several-toolkits",
            "warning",
            message,
            "keep one on PATH, or use `envbuilder run`, which puts its own first",
            *listed,
        )
    needed = ["msvcp140_1.dll"] if numbers(examination.listed.tensorflow or "") >= (2, 1) else []
    needed += ["zlibwapi.dll"] if (8, 3) <= (examination.cudnn or ()) < (9, 2) else []
    yield from filter(None, (libraries.missing_library(name, None) for name in needed if not installed.resolve(name)))


def xla_tools(examination: InstalledStack) -> Iterator[Finding]:
    installed, build = examination.installed, examination.build
    if not (build and build.code and build.minor >= (2, 4)):
        return
    flag = re.findall(
        r"""--xla_gpu_cuda_data_dir=(?:'([^']*)'|"([^"]*)"|(\S+))""", installed.variables.get("XLA_FLAGS", "")
    )
    named = [Path("".join(flag[-1]))] if flag else []
    system = [
        Path(installed.variables[name]) for name in ("CUDA_DIR", "CUDA_HOME") if installed.variables.get(name)
    ] + [Path("/usr/local/cuda")]
    wheels = [site / "nvidia" / "cuda_nvcc" for site in installed.sites if build.minor >= (2, 15)]
    own = [root for root in (*wheels, installed.prefix) if any(root.glob("bin/ptxas*"))]
    setting = f"export XLA_FLAGS=--xla_gpu_cuda_data_dir={shlex.quote(str(own[0]))}" if own else "envbuilder create"
    if not any(any(root.glob("nvvm/libdevice/libdevice*.bc")) for root in named or [*system, *wheels]):
        yield finding(
            "libdevice-missing",
            "warning",
            "XLA will not find libdevice.10.bc, so some operations and optimisers fail",
            setting,
        )
    folders = [
        *(root / "bin" for root in named),
        *installed.path_folders(),
        *(root / "bin" for root in (*system, *wheels)),
    ]
    ptxas = next(
        (path for folder in folders for path in (folder / "ptxas", folder / "ptxas.exe") if path.is_file()), None
    )
    if not ptxas:
        yield finding(
            "ptxas-missing", "warning" if build.minor >= (2, 11) else "note", "XLA will find no ptxas", setting
        )
    elif not installed.owns(ptxas):
        offered = processes.run([str(ptxas), "--help"], timeout=20)[1]
        refused = [
            gpu.name
            for gpu in examination.machine.gpus
            if gpu.capability and "sm_{}{}".format(*gpu.capability) not in offered
        ]
        if refused or own:
            message = f"XLA may take {ptxas}, from outside the environment" + (
                f", which has no target for the {refused[0]}" if refused else ""
            )
            yield finding("foreign-ptxas", "warning", message, setting)


def importing(examination: InstalledStack) -> Iterator[Finding]:
    """The one check that runs the environment's own code; it finds what no list of packages shows."""
    installed = examination.installed
    if not installed.tensorflow_site:
        return
    with tempfile.TemporaryDirectory() as neutral:
        command = [str(installed.python), "-c", "import os, tensorflow; os._exit(0)"]
        status, _, errors = processes.run(
            command, env=installed.variables | {"CUDA_VISIBLE_DEVICES": "-1"}, cwd=Path(neutral), timeout=300
        )
    if status != 0:
        ending = "did not finish in 300 s" if status is None else processes.describe_exit(status)
        found = diagnose_text(
            f"{errors}\nimport {ending}",
            examination.known,
            stack=examination.listed._replace(tensorflow=""),
            gpu_expected=False,
        )
        causes = [item for item in found.findings if item.severity == "error"]
        last = errors.strip().splitlines()[-3:]
        yield from causes or [
            finding(
                "import-failed",
                "error",
                f"`import tensorflow` {ending}, for a reason that is not recognised",
                "envbuilder create",
                *last,
            )
        ]


MACHINE_CHECKS = (gpu_memory, watchdog)
# Root causes before their consequences.
ENVIRONMENT_CHECKS = (driver_library, packages, stack, cuda_libraries, windows_dlls, importing, drift, xla_tools)
