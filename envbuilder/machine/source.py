"""Which machine a command is about: this one, a described one, or one at the end of a command prefix."""

from __future__ import annotations

import functools
import shlex
from pathlib import Path

from envbuilder.machine import described, live
from envbuilder.machine.model import Machine
from envbuilder.model.errors import DriverError, InputError
from envbuilder.model.findings import errors_in
from envbuilder.model.versions import show
from envbuilder.system.processes import Background

QUEUE_SECONDS = 120.0


class MachineSource:
    """Nothing is probed until it is asked for, so bad arguments are refused first."""

    def __init__(
        self, machines: dict[str, Machine] | None = None, via: list[str] | None = None, wait: float = QUEUE_SECONDS
    ) -> None:
        self.described, self.via, self.wait = machines or {}, via, wait
        self._early: Background[Machine] | None = None

    def probe_early(self) -> MachineSource:
        """Let this machine's probe, which is other processes, run while the caller is still importing."""
        self._early = None if self.via or self.described else Background(live.detect)
        return self

    @classmethod
    def parse(
        cls,
        gpus: tuple[str, ...] = (),
        driver: str | None = None,
        system: str | None = None,
        file: Path | None = None,
        via: str | None = None,
        wait: float = QUEUE_SECONDS,
    ) -> MachineSource:
        """Flags beside a file fill in or replace what the file says."""
        flags = described.describe(gpus, driver, system)
        has_flags = bool(gpus or driver or system)
        if via is not None:
            from envbuilder.machine.remote import parse_via

            if has_flags or file:
                raise InputError("--via reads the machine itself", hint="leave out --gpu, --driver, --os and --from")
            return cls(via=parse_via(via), wait=wait)
        if not file:
            return cls({described.slug(flags): flags} if has_flags else None, wait=wait)
        machines = described.read_machine_file(file)
        for name, machine in machines.items():
            machine = machine._replace(os=flags.os or machine.os)
            if gpus:
                settled = tuple(item for item in machine.findings if item.code != "gpu-unidentified")
                machine = machine._replace(gpus=flags.gpus, findings=settled)
            machines[name] = machine._replace(driver=flags.driver, max_cuda=flags.max_cuda) if driver else machine
        return cls(machines, wait=wait)

    @functools.cached_property
    def execution_host(self) -> Machine:
        """The machine on which programs would run."""
        if self.via:
            from envbuilder.machine.remote import detect_via

            return detect_via(self.via, self.wait)
        return self._early.result() if self._early else live.detect()

    @property
    def all_machines(self) -> dict[str, Machine]:
        return self.described or {described.slug(self.execution_host): self.execution_host}

    def targets(self, has_targets: bool = False) -> dict[str, Machine]:
        """The machines that a stack must suit; none where there is no GPU. A broken driver stops the command.

        A login node often has the driver's libraries and no card, and a job that asked for no GPU is denied its
        node's. Neither is an obstacle if the project has targets.
        """
        found = {}
        for name, machine in self.all_machines.items():
            if errors := errors_in(machine.findings):
                is_login_node = machine.has_hardware is False and errors[0].code == "driver-not-loaded"
                if not (has_targets and (is_login_node or errors[0].code == "gpu-access-denied")):
                    raise DriverError("the NVIDIA driver needs mending first", findings=machine.findings)
                if not self.described:
                    continue
            machine = machine._replace(gpus=machine.gpus or machine.hidden_gpus)
            if doubts := [item for item in machine.findings if item.code == "gpu-unidentified"]:
                raise InputError(doubts[0].message, hint=doubts[0].fix, findings=doubts)
            if self.described or machine.gpus:
                found[name if self.described else described.slug(machine)] = machine
        return found

    def flags(self) -> str:
        """The arguments that name this site again, for a command that we print."""
        if self.via:
            return f" --via {shlex.quote(shlex.join(self.via))}"
        return machine_flags(next(iter(self.described.values()))) if len(self.described) == 1 else ""


def machine_flags(machine: Machine) -> str:
    words = [f"--gpu {show(capability)}" for capability in sorted({g.capability for g in machine.gpus if g.capability})]
    words += [f"--driver {machine.driver}"] if machine.driver else []
    return "".join(f" {word}" for word in words + ([f"--os {machine.os}"] if machine.os else []))
