"""Which machine a command is about: this one, a described one, or one at the end of a command prefix."""

from __future__ import annotations

import functools
import shlex

from envbuilder.machine import live, remote
from envbuilder.machine.described import NO_GPU, spell_gpus
from envbuilder.machine.model import NAMELESS, Machine
from envbuilder.machine.readings import parse_readings
from envbuilder.machine.target_names import slug
from envbuilder.model.documents import Json
from envbuilder.model.errors import DriverError, InputError
from envbuilder.model.findings import errors_in
from envbuilder.model.versions import show
from envbuilder.system.processes import Background

QUEUE_SECONDS = 120.0
_INSTALL_WITHOUT_DRIVER = "to install for another machine, as a container build does: envbuilder install --target NAME"


class MachineSource:
    """The machines that a command is about. None is probed before it is asked for."""

    def __init__(
        self,
        described: dict[str, Machine] | None = None,
        via: list[str] | None = None,
        wait: float = QUEUE_SECONDS,
        early_probe: Background[Json] | None = None,
    ) -> None:
        """`early_probe` is a probe of this machine that is running already."""
        self.described = described or {}
        self.via = via
        self.wait = wait
        self._early_probe = early_probe

    @classmethod
    def of(cls, machine: Machine | None) -> MachineSource:
        """Return the source for one described machine; for None, this machine."""
        return cls({slug(machine): machine} if machine else None)

    def describing(self, machines: dict[str, Machine]) -> MachineSource:
        """Return the source for these machines, with programs running where they would have."""
        return MachineSource(machines, self.via, self.wait, self._early_probe)

    @property
    def is_elsewhere(self) -> bool:
        """Whether the command is about another machine than this one."""
        return bool(self.described or self.via)

    @functools.cached_property
    def execution_host(self) -> Machine:
        """The machine on which programs would run."""
        if self.via:
            return remote.detect_via(self.via, self.wait)
        if self._early_probe:
            return live.interpret(parse_readings(self._early_probe.result()))
        return live.detect()

    @property
    def all_machines(self) -> dict[str, Machine]:
        """The machines that the command is about, by name, whatever state they are in."""
        return self.described or {slug(self.execution_host): self.execution_host}

    def targets(self, project_has_targets: bool = False) -> dict[str, Machine]:
        """Return the machines that a stack must suit; none where there is no GPU. A broken driver is an error."""
        found = {}
        for name, machine in self.all_machines.items():
            if errors_in(machine.findings):
                if not (project_has_targets and _is_without_gpu_by_design(machine)):
                    hint = _INSTALL_WITHOUT_DRIVER if project_has_targets else ""
                    raise DriverError("the NVIDIA driver needs mending first", hint=hint, findings=machine.findings)
                if not self.described:
                    continue
            machine = machine.with_hidden_gpus()
            if doubts := [item for item in machine.findings if item.code == "gpu-unidentified"]:
                raise InputError(doubts[0].message, hint=doubts[0].fix, findings=doubts)
            if self.described:
                found[name] = machine
            elif machine.gpus:
                found[slug(machine)] = machine
        return found

    def flags(self) -> str:
        """Return the arguments that name this source again, for a command that we print."""
        if self.via:
            return f" --via {shlex.quote(shlex.join(self.via))}"
        if len(self.described) == 1:
            (machine,) = self.described.values()
            return machine_flags(machine)
        return ""


def _is_without_gpu_by_design(machine: Machine) -> bool:
    """Return whether this is a login node with the driver's libraries and no card, or a job that asked for no GPU."""
    first_error = errors_in(machine.findings)[0].code
    return first_error == "gpu-access-denied" or (first_error == "driver-not-loaded" and machine.has_hardware is False)


def machine_flags(machine: Machine) -> str:
    """Return the arguments that describe a machine, each after a space."""
    identified = sorted((gpu for gpu in machine.gpus if gpu.capability), key=lambda gpu: gpu.capability or ())
    nameless = [gpu._replace(name=f"{NAMELESS} {show(gpu.capability or ())}") for gpu in identified]
    flags = "".join(f' --gpu "{text}"' if " " in text else f" --gpu {text}" for text in spell_gpus(nameless))
    if machine.is_cpu_only:
        flags += f" --gpu {NO_GPU}"
    if machine.driver:
        flags += f" --driver {machine.driver}"
    if machine.os:
        flags += f" --os {machine.os}"
    if machine.is_cpu_only and machine.platform == "linux-aarch64":
        flags += f" --arch {machine.arch}"
    return flags


def corrected_by(machine: Machine, flags: Machine) -> Machine:
    """Return a machine from a file, with what the flags beside the file say in place of its own."""
    if flags.is_cpu_only:
        return flags._replace(glibc=machine.glibc if flags.os == machine.os else None)
    if flags.arch:
        machine = machine._replace(arch=flags.arch)
    if flags.os:
        machine = machine._replace(os=flags.os)
    if flags.gpus:
        settled = tuple(item for item in machine.findings if item.code != "gpu-unidentified")
        machine = machine._replace(gpus=flags.gpus, findings=settled)
    if flags.driver:
        machine = machine._replace(driver=flags.driver, max_cuda=flags.max_cuda)
    return machine
