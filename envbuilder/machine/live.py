"""From the probe's raw readings to a machine, with a finding for each way in which a driver can be unwell."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterator

from envbuilder.machine import drivers, names, probe, statuses
from envbuilder.machine.model import Gpu, Machine
from envbuilder.machine.statuses import DENIED, REBOOT, RESET, Cuda, Nvml
from envbuilder.machine.text import read_machine
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError
from envbuilder.model.findings import Finding, errors_in, finding, worst_first
from envbuilder.model.kinds import System
from envbuilder.model.versions import Driver, Numbers, numbers, show
from envbuilder.system.pasted import Pasted


def pynvml_path() -> str:
    spec = importlib.util.find_spec("pynvml")
    return spec.origin if spec and spec.origin else ""


def detect(python: str = sys.executable, variables: dict[str, str] | None = None) -> Machine:
    """This machine, as `python` sees it with these variables. Takes at most 20 s."""
    return interpret(probe.collect(os.path.dirname(pynvml_path()), python, variables))


def visible_among(gpus: list[Gpu], variable: str | None) -> list[Gpu]:
    """CUDA_VISIBLE_DEVICES as CUDA reads it: indices or UUID prefixes, up to the first invalid entry."""
    if variable is None:
        return gpus
    chosen: list[Gpu] = []
    indices: list[int] = []
    for entry in (part.strip() for part in variable.split(",")):
        if entry.startswith("MIG-"):
            return chosen or gpus  # only libcuda can tell which GPU an instance is on
        if number := re.match(r"\+?\d{1,6}", entry, re.ASCII):
            fitting = [int(number[0])] if int(number[0]) < len(gpus) else []
        else:
            fitting = [
                i for i, gpu in enumerate(gpus) if entry.startswith("GPU-") and (gpu.uuid or "").startswith(entry)
            ]
        if len(fitting) != 1 or fitting[0] in indices:
            break
        indices.append(fitting[0])
        chosen.append(gpus[fitting[0]])
    return chosen


def _gpu(raw: Json) -> Gpu:
    name = raw.get("name") or "NVIDIA GPU"
    return Gpu(
        name,
        tuple(raw["capability"]) if raw.get("capability") else names.capability_of(name),
        raw.get("memory"),
        raw.get("used"),
        raw.get("uuid"),
        raw.get("model"),
        None if raw.get("watchdog") is None else bool(raw["watchdog"]),
        tuple((pid, process, size) for pid, process, size in raw.get("processes", ())),
    )


def _merge(listed: list[Gpu], usable: list[Gpu]) -> tuple[list[Gpu], list[Gpu]]:
    """libcuda's GPUs with NVML's details, and NVML's others. The two number GPUs differently."""
    left, merged = list(listed), []
    for gpu in usable:
        by_uuid = [o for o in left if gpu.uuid and (o.uuid or "").replace("-", "").endswith(gpu.uuid)]
        twin = next(iter(by_uuid or [other for other in left if gpu.name.startswith(other.name)]), None)
        if twin:
            left.remove(twin)
            whole = twin.name == gpu.name  # a MIG instance has its own name and share of the memory
            gpu = twin._replace(
                name=gpu.name,
                capability=gpu.capability or twin.capability,
                memory_mib=(twin.memory_mib if whole else None) or gpu.memory_mib,
                watchdog=gpu.watchdog,
            )
        merged.append(gpu if twin else gpu._replace(uuid=None))
    return merged, left


def _cuda(number: int | None) -> Numbers | None:
    return (number // 1000, number % 1000 // 10) if number else None


def _driver(*texts: str | None) -> Driver | None:
    for text in filter(None, texts):
        with contextlib.suppress(InputError):
            return Driver.parse(text)
    return None


def _module_version(system: Json) -> str | None:
    found = re.search(r"NVRM version:.*?\s(\d{3}\.\d+(?:\.\d+)?)\s", system.get("module") or "")
    return found[1] if found else None


def system_of(system: Json) -> Machine:
    arch, is_wsl = system["arch"].lower(), "microsoft" in system.get("kernel", "").lower()
    by_platform: dict[str, System] = {"win32": "windows", "darwin": "macos"}
    return Machine(
        os="wsl" if is_wsl else by_platform.get(system["platform"], "linux"),
        arch={"amd64": "x86_64", "arm64": "aarch64"}.get(arch, arch),
        glibc=numbers(system.get("glibc") or "") or None,
        avx=system.get("avx"),
        probed=True,
    )


def interpret(readings: Json) -> Machine:
    system, nvml, cuda = readings["system"], readings["nvml"], readings["cuda"]
    smi = Machine()
    if "smi" in readings:
        smi = read_machine(Pasted(readings["smi"]["output"]), prose=False)
    listed = [_gpu(raw) for raw in nvml.get("gpus", ())] or list(smi.gpus)
    usable = [_gpu(raw) for raw in cuda.get("gpus", ())]
    if not listed and not usable:
        known = readings.get("models", {}).get("names") or [device["name"] for device in system.get("devices", ())]
        listed = [_gpu({"name": name}) for name in known]
    allowed = visible_among(listed, system["visible"])
    if usable and (len(usable) <= len(allowed) or not listed or "MIG-" in (system["visible"] or "")):
        gpus, hidden = _merge(listed, usable)
    else:
        gpus, hidden = allowed, [gpu for gpu in listed if not any(gpu is other for other in allowed)]
    adapters = [device.get("driver") for device in system.get("devices", ())]
    is_out_of_reach = nvml.get("lost") or nvml.get("refused")
    machine = system_of(system)._replace(
        gpus=tuple(gpus),
        driver=_driver(nvml.get("driver")) or smi.driver or _driver(_module_version(system), *adapters),
        max_cuda=(_cuda(cuda.get("cuda")) if usable else None) or _cuda(nvml.get("cuda")) or smi.max_cuda,
        hidden_gpus=tuple(hidden),
        has_hardware=bool(listed or usable or is_out_of_reach or system.get("module") or system.get("jetson")),
        libcuda=cuda.get("path"),
    )
    findings = list(_faults(readings))
    if not errors_in(findings):
        findings += [item for item in smi.findings if item.severity == "error"] or _absences(readings, machine)
    if not errors_in(findings) and usable and len(usable) < len(allowed) and "MIG" not in usable[0].name:
        message = f"NVML lists {len(allowed)} GPUs and CUDA only {len(usable)}"
        findings.append(finding("gpu-unseen-by-cuda", "warning", message, "check the missing GPU with `nvidia-smi -q`"))
    findings += _surroundings(readings, machine)
    findings += names.warn_of_unidentified(machine.gpus)
    return machine._replace(findings=tuple(worst_first(findings)), max_cuda=drivers.max_cuda(machine))


def _faults(readings: Json) -> Iterator[Finding]:
    """A driver that is there and misbehaves."""
    nvml, cuda = readings["nvml"], readings["cuda"]
    sources = {"NVML": nvml, "libcuda": cuda, "nvidia-smi": readings.get("smi", {"status": 0})}
    if hung := [name for name, reading in sources.items() if reading["status"] is None]:
        message = f"the NVIDIA driver hangs: no answer from {' or '.join(hung)} in {probe.TIME_LIMIT:.0f} s"
        yield finding("driver-hung", "error", message, RESET)
    if crashed := [
        f"{name}: status {sources[name]['status']}" for name in ("NVML", "libcuda") if sources[name]["status"]
    ]:
        yield finding("driver-crashed", "error", "the NVIDIA driver crashed the process that asked it", RESET, *crashed)
    if nvml.get("lost") or nvml.get("error") == Nvml.GPU_IS_LOST:
        which = f"GPU {', '.join(map(str, nvml['lost']))}" if nvml.get("lost") else "a GPU"
        yield finding("gpu-lost", "error", f"{which} has fallen off the bus", RESET, "NVML: GPU is lost")
    for index, status in nvml.get("refused", ()):
        if status not in DENIED:
            yield statuses.unreachable_gpu(index, status, "warning" if cuda.get("gpus") else "error")
    module, library = _module_version(readings["system"]), nvml.get("driver")
    signs = ["NVML: driver/library version mismatch"] if nvml.get("error") == Nvml.LIB_RM_VERSION_MISMATCH else []
    signs += [f"cuInit: error 803 from {cuda['path']}"] if cuda.get("error") == Cuda.SYSTEM_DRIVER_MISMATCH else []
    signs += [f"libraries: {library}"] if module and library and numbers(module) != numbers(library) else []
    if signs:
        message = "the NVIDIA kernel module and the driver's libraries are of different versions"
        yield finding(
            "driver-library-mismatch", "error", message, REBOOT, *signs, f"module: {module}" if module else ""
        )
    elif cuda.get("error") == Cuda.COMPAT_NOT_SUPPORTED_ON_DEVICE:
        message = f"{cuda['path']} is a forward-compatibility library, which this GPU does not support"
        fix = "take the cuda-compat folder off LD_LIBRARY_PATH, or reboot if the driver was just updated"
        yield finding("forward-compatibility-unsupported", "error", message, fix, "cuInit: error 804")


def _absences(readings: Json, machine: Machine) -> list[Finding]:
    """Why CUDA has no GPU, if it has none."""
    system, nvml, cuda = readings["system"], readings["nvml"], readings["cuda"]
    if cuda.get("gpus") and machine.gpus:
        if nvml.get("gpus") or system.get("jetson"):
            return []
        message = "CUDA works and NVML does not; recent TensorFlow lists no GPU without NVML"
        fix = "install the whole driver; in a container, add `utility` to NVIDIA_DRIVER_CAPABILITIES"
        return [finding("nvml-unavailable", "warning", message, fix, nvml.get("exception", ""))]
    listed = nvml.get("gpus") or readings.get("smi", {}).get("status") == 0
    if listed and not machine.gpus and machine.hidden_gpus:
        message = f"CUDA_VISIBLE_DEVICES={system['visible']!r} hides every GPU ({machine.hidden_gpus[0].name})"
        return [finding("gpu-hidden", "warning", message, "unset CUDA_VISIBLE_DEVICES, or set it to 0")]
    is_stub = cuda.get("error") == Cuda.STUB_LIBRARY  # the NVML beside it says that no driver is loaded
    if (listed and machine.gpus) or (is_stub and machine.has_hardware):
        return [_cuda_failure(readings)]
    is_withheld = system.get("container") and system.get("module")
    if nvml.get("error") == Nvml.DRIVER_NOT_LOADED and not (is_stub or is_withheld):
        fix = "run `sudo modprobe nvidia` (Secure Boot refuses unsigned modules), or reinstall the driver and reboot"
        fix += (
            ""
            if machine.has_hardware
            else "; on a login node, describe the GPU nodes with --gpu and --driver, or --via"
        )
        message = "the NVIDIA driver is installed and not running"
        return [finding("driver-not-loaded", "error", message, fix, "NVML: driver not loaded")]
    if nvml.get("error") in DENIED:
        return [statuses.access_denied(f"NVML: error {nvml['error']}")]
    if nvml.get("error") and nvml["error"] != Nvml.DRIVER_NOT_LOADED:
        return [finding("driver-start-failed", "error", f"NVML fails to start with error {nvml['error']}", RESET)]
    if not machine.has_hardware:
        fix = "describe the machine that will run TensorFlow with --gpu and --driver"
        if machine.os == "wsl":
            fix = "if the computer has one, update NVIDIA's Windows driver and run `wsl --update`; otherwise " + fix
        return [finding("no-gpu", "note", "this machine has no NVIDIA GPU", fix)]
    if nvml.get("driver") and (nvml.get("refused") or not system.get("container")):
        return [statuses.access_denied(f"NVML: driver {nvml['driver']}, no GPU")]
    if system.get("container"):
        message = "the host has an NVIDIA GPU, and this container was started without it"
        fix = "start it with `docker run --gpus all` or `apptainer --nv`, or request nvidia.com/gpu for the pod"
        return [finding("container-without-gpu", "error", message, fix)]
    last = drivers.last_driver(machine)
    fix = "install NVIDIA's driver" + (f", branch {last} (the last for this GPU)" if last else "") + ", then reboot"
    return [finding("driver-missing", "error", "there is an NVIDIA GPU, and no working NVIDIA driver", fix)]


def _cuda_failure(readings: Json) -> Finding:
    """The driver lists GPUs that CUDA cannot use."""
    cuda = readings["cuda"]
    if "path" not in cuda:
        message = "the driver lists a GPU, and its CUDA library (libcuda.so.1 or nvcuda.dll) is missing"
        fix = (
            "install the whole driver (libcuda1 on Debian); in a container, add `compute` to NVIDIA_DRIVER_CAPABILITIES"
        )
        return finding("libcuda-missing", "error", message, fix)
    path, error = cuda["path"], cuda.get("error")
    evidence = f"cuInit: error {error} from {path}"
    folder = os.path.dirname((path or "").replace("\\", "/")).lower()
    proper = [known.replace("\\", "/").lower() for known in readings["system"].get("folders", [])]
    if error == Cuda.STUB_LIBRARY or folder.endswith("/stubs") or (proper and folder not in proper):
        message = f"{path} is loaded in place of the driver's own library, and it finds no GPU"
        fix = f"delete or rename {path}" if proper else f"take {os.path.dirname(path)} off LD_LIBRARY_PATH"
        return finding("libcuda-shadowed", "error", message, fix, evidence)
    if error in (0, Cuda.NO_DEVICE, Cuda.INVALID_DEVICE):
        fix = f"check that {path} is the driver's own file and that /dev/nvidia* can be opened; rebuilding cannot help"
        return finding("gpu-unseen-by-cuda", "error", "NVML lists a GPU, and cuInit finds none", fix, evidence)
    return statuses.cuda_start_failure(error, evidence)


def _surroundings(readings: Json, machine: Machine) -> Iterator[Finding]:
    system, nvml, cuda = readings["system"], readings["nvml"], readings["cuda"]
    if system.get("kernel", "").endswith("-Microsoft"):  # WSL2's kernels end in -microsoft-standard[-WSL2]
        fix = "in PowerShell, run `wsl --set-version DISTRIBUTION 2` (`wsl --list` shows the name)"
        yield finding("wsl1", "error", "this is WSL 1, which has no access to the GPU", fix)
    elif machine.os == "wsl" and re.search(r"libcuda\.so\.\d{3}\.", machine.libcuda or ""):
        message = f"a Linux NVIDIA driver is installed inside WSL and hides the one from Windows: {machine.libcuda}"
        fix = "sudo apt-get purge 'nvidia-driver-*' 'libnvidia-compute-*' libcuda1; WSL needs only the Windows driver"
        yield finding("wsl-linux-driver", "error", message, fix)
    if system.get("jetson"):
        message = "this is a Jetson: no TensorFlow on PyPI or conda-forge holds GPU code for it"
        yield finding("jetson", "warning", message, "install NVIDIA's own TensorFlow wheel for your JetPack release")
    told, used = _cuda(nvml.get("cuda")), _cuda(cuda.get("cuda"))
    if told and used and told != used and cuda.get("gpus"):
        message = f"NVML reports CUDA {show(told)} and {machine.libcuda} reports {show(used)}; the latter counts"
        fix = "expected with a forward-compatibility package; otherwise remove the extra libcuda"
        yield finding("driver-sources-disagree", "note" if used > told else "warning", message, fix)


def host_system() -> Machine:
    """Return this machine's system, without asking the driver anything."""
    return system_of(probe.read_system())
