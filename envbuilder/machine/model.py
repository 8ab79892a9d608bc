"""A machine as the rules see it. None always means unknown."""

from __future__ import annotations

from typing import Any, NamedTuple

from envbuilder.model.findings import Finding
from envbuilder.model.kinds import Platform, System
from envbuilder.model.versions import Driver, Numbers, show


class Gpu(NamedTuple):
    name: str
    capability: Numbers | None = None
    memory_mib: int | None = None
    used_mib: int | None = None
    uuid: str | None = None
    driver_model: str | None = None  # WDDM or TCC
    watchdog: bool | None = None
    processes: tuple[tuple[int, str, int | None], ...] = ()  # id, name, MiB

    def __str__(self) -> str:
        if not self.capability:
            return self.name
        number = show(self.capability)
        return f"{self.name} (compute capability {number})" if number not in self.name else self.name

    def to_json(self) -> dict[str, Any]:
        capability = show(self.capability) if self.capability else None
        known = {"uuid": self.uuid, "driver_model": self.driver_model}
        return {"name": self.name, "compute_capability": capability, "memory_mib": self.memory_mib, **known}


class Machine(NamedTuple):
    os: System | None = None
    gpus: tuple[Gpu, ...] = ()
    driver: Driver | None = None
    max_cuda: Numbers | None = None
    arch: str | None = None
    glibc: Numbers | None = None
    avx: bool | None = None
    findings: tuple[Finding, ...] = ()
    # Only a probe knows the rest.
    probed: bool = False
    hidden_gpus: tuple[Gpu, ...] = ()
    has_hardware: bool | None = None
    libcuda: str | None = None

    @property
    def platform(self) -> Platform:
        """The conda platform whose GPU packages the machine would take."""
        return "win-64" if self.os == "windows" else "linux-64"

    def with_hidden_gpus(self) -> Machine:
        """Return the machine as it is to be judged: where a variable hides every GPU, with those GPUs."""
        return self._replace(gpus=self.gpus or self.hidden_gpus)

    def with_any_driver(self) -> Machine:
        """Return the machine as it would be with the best driver that its GPUs can have."""
        return self._replace(driver=None, max_cuda=None)

    @property
    def has_gpu_builds(self) -> bool:
        """Whether any registry has GPU builds for its system and processor."""
        return self.os != "macos" and self.arch in (None, "x86_64")

    def __str__(self) -> str:
        names = [str(gpu) for gpu in self.gpus]
        if len(names) > 2 and all(name.startswith("compute capability") for name in names):
            names = ["compute capabilities " + " ".join(show(gpu.capability or ()) for gpu in self.gpus)]
        counted = [name if names.count(name) == 1 else f"{names.count(name)} x {name}" for name in dict.fromkeys(names)]
        cuda = f" (CUDA up to {show(self.max_cuda)})" if self.max_cuda else ""
        driver = [f"driver {self.driver}{cuda}"] if self.driver else []
        return ", ".join([*(counted or ["no GPU"]), *driver, *filter(None, [self.os])])

    def to_json(self) -> dict[str, Any]:
        return {
            "version": MACHINE_FORMAT,
            "os": self.os,
            "arch": self.arch,
            "glibc": show(self.glibc) if self.glibc else None,
            "avx": self.avx,
            "driver": self.driver.text if self.driver else None,
            "max_cuda": show(self.max_cuda) if self.max_cuda else None,
            "gpus": [gpu.to_json() for gpu in self.gpus],
            "hidden_gpus": [gpu.to_json() for gpu in self.hidden_gpus],
            "findings": [item.to_json() for item in self.findings],
        }


MACHINE_FORMAT = 1
