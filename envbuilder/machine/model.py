"""A machine as the rules see it. None always means unknown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple

from envbuilder.model.documents import Json
from envbuilder.model.findings import Finding, findings_to_json
from envbuilder.model.kinds import Platform, System, platform_of_system
from envbuilder.model.versions import Driver, Numbers, show

MACHINE_FORMAT = 1  # the version of `detect --json`
MOST_GPUS = 64  # that a file is believed to list for one machine
# A GPU that is known only by its compute capability has these words and the number for a name.
NAMELESS = "compute capability"

# How Windows drives a GPU. WDDM is the one that also drives displays.
DriverModel = Literal["WDDM", "TCC", "MCDM"]
DRIVER_MODELS: tuple[DriverModel, ...] = ("WDDM", "TCC", "MCDM")

# Who may compute on a GPU: any number of processes, one at a time, or none.
ComputeMode = Literal["default", "exclusive", "prohibited"]
COMPUTE_MODES: tuple[ComputeMode, ...] = ("default", "exclusive", "prohibited")

# A framework may pass over a GPU with fewer multiprocessors than this, if there is a larger one.
ENOUGH_MULTIPROCESSORS = 8

_ARCH_ALIASES = {"amd64": "x86_64", "arm64": "aarch64"}


def standard_arch(arch: str) -> str:
    """Return Linux's name for a processor that Windows, macOS or Kubernetes names otherwise."""
    return _ARCH_ALIASES.get(arch, arch)


class Gpu(NamedTuple):
    """One GPU, or one MIG instance of a GPU."""

    name: str
    capability: Numbers | None = None
    memory_mib: int | None = None
    used_mib: int | None = None
    uuid: str | None = None
    driver_model: DriverModel | None = None
    watchdog: bool | None = None  # whether the system stops a kernel that runs for long
    processes: tuple[tuple[int, str, int | None], ...] = ()  # the id, name and MiB of each that uses it
    multiprocessors: int | None = None
    has_vmm: bool | None = None  # CUDA's virtual memory management, which most virtual GPUs lack
    compute_mode: ComputeMode | None = None

    def __str__(self) -> str:
        if not self.capability or show(self.capability) in self.name:
            return self.name
        return f"{self.name} (compute capability {show(self.capability)})"

    @property
    def in_prose(self) -> str:
        """The words that follow "the" in a message."""
        return f"GPU of {self.name}" if self.name.startswith(NAMELESS) else str(self)

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "compute_capability": show(self.capability) if self.capability else None,
            "memory_mib": self.memory_mib,
            "uuid": self.uuid,
            "driver_model": self.driver_model,
            "used_mib": self.used_mib,
            "multiprocessors": self.multiprocessors,
            "vmm": self.has_vmm,
            "compute_mode": self.compute_mode,
        }


class Machine(NamedTuple):
    """A computer's system, GPUs and driver, and what is wrong with them."""

    os: System | None = None
    gpus: tuple[Gpu, ...] = ()
    driver: Driver | None = None
    max_cuda: Numbers | None = None  # the newest CUDA that the driver runs
    arch: str | None = None
    glibc: Numbers | None = None
    avx: bool | None = None
    findings: tuple[Finding, ...] = ()
    has_nvml: bool | None = None  # whether the driver's management library works
    is_cpu_only: bool = False  # the user has said that it is to do without a GPU; no probe says that
    # Only a probe knows the rest.
    probed: bool = False
    hidden_gpus: tuple[Gpu, ...] = ()  # those that CUDA_VISIBLE_DEVICES leaves out
    has_hardware: bool | None = None  # whether there is any sign of an NVIDIA GPU, working or not
    libcuda: str | None = None  # the path of the driver's CUDA library

    @property
    def platform(self) -> Platform:
        """The conda platform whose packages the machine would take."""
        own = platform_of_system(self.os, self.arch)
        return "linux-64" if own == "osx-arm64" and not self.is_cpu_only else own

    def with_hidden_gpus(self) -> Machine:
        """Return the machine as it is to be judged: where a variable hides every GPU, with those GPUs."""
        return self._replace(gpus=self.gpus or self.hidden_gpus)

    def with_any_driver(self) -> Machine:
        """Return the machine as it would be with the best driver that its GPUs can have."""
        return self._replace(driver=None, max_cuda=None)

    def __str__(self) -> str:
        parts = [self._gpus_in_words()]
        if self.driver:
            cuda = f" (made for CUDA {show(self.max_cuda)})" if self.max_cuda else ""
            parts.append(f"driver {self.driver}{cuda}")
        if self.os:
            parts.append(f"{self.os} on {self.arch}" if self.is_cpu_only and self.arch else self.os)
        return ", ".join(parts)

    def _gpus_in_words(self) -> str:
        """Return the GPUs as a short list, in which equal ones are counted: "2 x Tesla T4 (...)"."""
        names = [str(gpu) for gpu in self.gpus]
        if not names:
            return "CPU only" if self.is_cpu_only else "no GPU"
        if len(names) > 2 and all(name.startswith(NAMELESS) for name in names):
            return "compute capabilities " + " ".join(show(gpu.capability or ()) for gpu in self.gpus)
        return ", ".join(name if count == 1 else f"{count} x {name}" for name, count in Counter(names).items())

    def to_json(self) -> Json:
        return {
            "version": MACHINE_FORMAT,
            "os": self.os,
            "arch": self.arch,
            "glibc": show(self.glibc) if self.glibc else None,
            "avx": self.avx,
            "nvml": self.has_nvml,
            "cpu_only": self.is_cpu_only,
            "driver": self.driver.text if self.driver else None,
            "max_cuda": show(self.max_cuda) if self.max_cuda else None,
            "gpus": [gpu.to_json() for gpu in self.gpus],
            "hidden_gpus": [gpu.to_json() for gpu in self.hidden_gpus],
            "findings": findings_to_json(self.findings),
        }


# The machines that an environment must suit, by name.
Targets = Mapping[str, Machine]
