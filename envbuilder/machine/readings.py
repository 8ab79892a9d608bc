"""What probe.py printed, as typed values. A source that failed half-way has only its first fields."""

import re
from typing import NamedTuple

from envbuilder.machine import names, probe
from envbuilder.machine.model import ComputeMode, Gpu, standard_arch
from envbuilder.model.documents import Json
from envbuilder.model.kinds import System
from envbuilder.model.versions import Numbers, numbers
from envbuilder.system.processes import Completed

_SYSTEM_OF_PLATFORM: dict[str, System] = {"win32": "windows", "darwin": "macos"}
# CUcomputemode in cuda.h. Old drivers had two kinds of exclusive mode.
_COMPUTE_MODES: dict[int | None, ComputeMode] = {0: "default", 1: "exclusive", 2: "prohibited", 3: "exclusive"}
_MODULE_VERSION = r"NVRM version:.*?\s(?P<version>\d{3}\.\d+(?:\.\d+)?)\s"


class SystemReading(NamedTuple):
    """What the operating system tells without a call to the driver."""

    os: System
    arch: str
    glibc: Numbers | None
    avx: bool | None
    visible_devices: str | None  # CUDA_VISIBLE_DEVICES
    has_module: bool  # whether NVIDIA's kernel module is loaded
    module_version: str | None
    card_names: list[str]  # from the PCI bus, or from Device Manager
    card_drivers: list[str | None]  # only Device Manager has them
    driver_folders: list[str]  # where Windows keeps the driver's own libraries
    is_wsl1: bool
    is_container: bool
    is_jetson: bool


class NvmlReading(NamedTuple):
    """What NVML, the library behind nvidia-smi, says. It lists the GPUs whatever CUDA_VISIBLE_DEVICES holds."""

    exit_status: int | None  # of the process that asked; None if it hung
    error: int | None  # from nvmlInit
    exception: str  # one of Python's, which is no fault of the driver
    driver: str | None
    max_cuda: Numbers | None
    gpus: list[Gpu]
    lost: list[int]  # the indices of GPUs that have fallen off the bus
    refused: dict[int, int]  # for other GPUs that gave no answer, the error by index


class CudaReading(NamedTuple):
    """What libcuda says. Its GPUs are those that a framework would get."""

    exit_status: int | None  # of the process that asked; None if it hung
    is_found: bool
    path: str | None
    error: int | None  # from cuInit
    max_cuda: Numbers | None
    gpus: list[Gpu]


class Readings(NamedTuple):
    system: SystemReading
    nvml: NvmlReading
    cuda: CudaReading
    # These are asked only if neither library lists a GPU.
    smi: Completed | None
    module_gpu_names: list[str]
    time_limit: float

    @property
    def has_only_nvml_crashed(self) -> bool:
        """Whether NVML killed its caller while CUDA works, as some of WSL2's drivers do."""
        return bool(self.nvml.exit_status) and self.cuda.exit_status == 0 and bool(self.cuda.gpus)


def parse_readings(document: Json) -> Readings:
    """Parse what `probe.collect` returns."""
    smi = document.get("smi")
    return Readings(
        system=parse_system(document["system"]),
        nvml=_parse_nvml(document["nvml"]),
        cuda=_parse_cuda(document["cuda"]),
        smi=Completed(smi["status"], smi["output"], errors="") if smi else None,
        module_gpu_names=document.get("models", {}).get("names", []),
        time_limit=document.get("seconds", probe.TIME_LIMIT),
    )


def parse_system(reading: Json) -> SystemReading:
    """Parse what `probe.read_system` returns."""
    kernel = reading.get("kernel", "")
    module = re.search(_MODULE_VERSION, reading.get("module") or "")
    cards = reading.get("devices", [])
    return SystemReading(
        os="wsl" if "microsoft" in kernel.lower() else _SYSTEM_OF_PLATFORM.get(reading["platform"], "linux"),
        arch=standard_arch(reading["arch"].lower()),
        glibc=numbers(reading.get("glibc") or "") or None,
        avx=reading.get("avx"),
        visible_devices=reading["visible"],
        has_module=bool(reading.get("module")),
        module_version=module["version"] if module else None,
        card_names=[card["name"] for card in cards],
        card_drivers=[card.get("driver") for card in cards],
        driver_folders=reading.get("folders", []),
        is_wsl1=kernel.endswith("-Microsoft"),  # WSL2's kernels end in -microsoft-standard[-WSL2]
        is_container=bool(reading.get("container")),
        is_jetson=bool(reading.get("jetson")),
    )


def _parse_nvml(reading: Json) -> NvmlReading:
    return NvmlReading(
        exit_status=reading["status"],
        error=reading.get("error"),
        exception=reading.get("exception", ""),
        driver=reading.get("driver"),
        max_cuda=_parse_cuda_version(reading.get("cuda")),
        gpus=[_parse_gpu(gpu) for gpu in reading.get("gpus", [])],
        lost=reading.get("lost", []),
        refused=dict(reading.get("refused", [])),
    )


def _parse_cuda(reading: Json) -> CudaReading:
    return CudaReading(
        exit_status=reading["status"],
        is_found="path" in reading,  # the path is None if the loader cannot tell it
        path=reading.get("path"),
        error=reading.get("error"),
        max_cuda=_parse_cuda_version(reading.get("cuda")),
        gpus=[_parse_gpu(gpu) for gpu in reading.get("gpus", [])],
    )


def _parse_cuda_version(number: int | None) -> Numbers | None:
    """Parse a version as the driver counts it: 12040 is 12.4."""
    if not number:
        return None
    major, rest = divmod(number, 1000)
    return major, rest // 10


def _parse_gpu(reading: Json) -> Gpu:
    gpu = seen_gpu(reading.get("name"), tuple(reading.get("capability") or ()))
    watchdog, has_vmm = reading.get("watchdog"), reading.get("vmm")
    return gpu._replace(
        memory_mib=reading.get("memory"),
        used_mib=reading.get("used"),
        uuid=reading.get("uuid"),
        driver_model=reading.get("model"),
        watchdog=None if watchdog is None else bool(watchdog),
        processes=tuple((pid, name, mib) for pid, name, mib in reading.get("processes", [])),
        multiprocessors=reading.get("multiprocessors") or None,
        has_vmm=gpu.has_vmm if has_vmm is None else bool(has_vmm),
        compute_mode=_COMPUTE_MODES.get(reading.get("mode")),
    )


def seen_gpu(name: str | None, capability: Numbers = ()) -> Gpu:
    """Return a GPU that a source has seen. An old or absent driver tells no capability, and perhaps no name."""
    name = name or "NVIDIA GPU"
    return Gpu(name, capability or names.capability_of(name), has_vmm=names.vmm_implied_by(name))
