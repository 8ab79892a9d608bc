"""The options that say which machine a command is about."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from envbuilder.cli.shared import options
from envbuilder.frameworks.tensorflow import log_gpus
from envbuilder.machine import cluster, live, machine_file, remote
from envbuilder.machine.described import describe
from envbuilder.machine.model import Machine
from envbuilder.machine.source import QUEUE_SECONDS, MachineSource, corrected_by
from envbuilder.model.errors import InputError
from envbuilder.system.processes import Background


class MachineFlags(NamedTuple):
    gpus: tuple[str, ...] = ()
    driver: str | None = None
    system: str | None = None
    arch: str | None = None
    file: Path | None = None
    via: str | None = None
    wait: float = QUEUE_SECONDS

    @property
    def describes(self) -> bool:
        return bool(self.gpus or self.driver or self.system or self.arch)

    def _described(self) -> Machine:
        """Return the machine of the flags. `--gpu none` by itself means one like this."""
        described = describe(self.gpus, self.driver, self.system, self.arch)
        if described.is_cpu_only and not self.system and not self.arch and not self.file:
            host = live.host_system()
            return describe(self.gpus, os="linux" if host.os == "wsl" else host.os, arch=host.arch)
        return described

    def source(self) -> MachineSource:
        """Return the machines that the flags name. Flags beside a file fill in or replace what the file says."""
        described = self._described()
        if self.via is not None:
            if self.describes or self.file:
                raise InputError(
                    "--via reads the machine itself", hint="leave out --gpu, --driver, --os, --arch and --from"
                )
            return MachineSource(via=remote.parse_via(self.via), wait=self.wait)
        if self.file:
            machines = machine_file.read_machine_file(self.file, [log_gpus.gpus_in_log])
            return MachineSource({name: corrected_by(machine, described) for name, machine in machines.items()})
        if self.describes:
            return MachineSource.of(described)
        return MachineSource(early_probe=click.get_current_context().find_object(Background))


class SlurmFlags(NamedTuple):
    slurm: bool
    partition: str | None
    account: str | None
    qos: str | None

    def options_for_srun(self, machine: MachineFlags, srun_options: Sequence[str]) -> cluster.SlurmOptions | None:
        """Return how to reach the cluster; None without --slurm."""
        if not self.slurm:
            if srun_options:
                raise click.UsageError(f"unexpected {srun_options[0]!r}")
            if self.partition or self.account or self.qos:
                raise click.UsageError("--partition, --account and --qos go with --slurm")
            return None
        if machine.describes or machine.file or machine.via:
            raise click.UsageError("--slurm reads the nodes itself; leave out the other machine options")
        named = {"account": self.account, "qos": self.qos}
        passed_on = [f"--{option}={value}" for option, value in named.items() if value]
        return cluster.SlurmOptions(self.partition, [*passed_on, *srun_options], machine.wait)


_HARDWARE = (
    click.option(
        "--gpu",
        "gpus",
        multiple=True,
        metavar="NAME|CC|none",
        help="Describe a GPU, such as 'RTX 3060' or 8.6; `none` for a CPU machine. Repeatable.",
    ),
    click.option("--driver", metavar="VERSION", help="Describe its driver, such as 550.54.14."),
    click.option("--os", "system", metavar="linux|windows|wsl|macos", help="Describe its system."),
    click.option("--arch", type=click.Choice(["x86_64", "aarch64", "arm64"]), help="Describe its processor."),
)
_FILE = click.option(
    "--from",
    "file",
    type=options.FILE,
    help="Read the machine from `detect --json`, nvidia-smi or kubectl output; - is stdin.",
)
_VIA = (
    click.option(
        "--via", metavar="PREFIX", help="Use the machine behind a command, such as 'ssh HOST' or 'srun --gres=gpu:1'."
    ),
    click.option(
        "--wait",
        type=options.SECONDS,
        default=round(QUEUE_SECONDS),
        show_default=True,
        metavar="SECONDS",
        help="How long a job may queue.",
    ),
)

machine_options = options.gathered("machine", MachineFlags, *_HARDWARE, _FILE, *_VIA)
hardware_options = options.gathered("machine", MachineFlags, *_HARDWARE)
via_options = options.gathered("machine", MachineFlags, *_VIA)
slurm_options = options.gathered(
    "slurm",
    SlurmFlags,
    click.option(
        "--slurm", is_flag=True, help="Use one node of each kind in the Slurm cluster. Options after -- go to srun."
    ),
    click.option("--partition", "-p", metavar="NAME", help="With --slurm: only these partitions."),
    click.option("--account", "-A", metavar="NAME", help="With --slurm: passed to srun."),
    click.option("--qos", metavar="NAME", help="With --slurm: passed to srun."),
)
