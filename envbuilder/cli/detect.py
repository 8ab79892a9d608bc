"""`envbuilder detect`."""

from collections.abc import Iterator

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.machine_options import MachineFlags, SlurmFlags, machine_options, slurm_options
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.commands.detect import DetectResult, detect, detect_cluster, save_targets
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.versions import show
from envbuilder.project.manifest import find_manifest


@click.command("detect")
@machine_options
@slurm_options
@click.option("--save", is_flag=True, help="Write what was found into the manifest as targets.")
@click.option("--env", metavar="NAME", help="With --save: the environment that is to suit them.")
@options.as_json
@click.argument("srun_options", nargs=-1, metavar="[-- SRUN OPTIONS]")
def command(
    machine: MachineFlags, slurm: SlurmFlags, save: bool, env: str | None, as_json: bool, srun_options: tuple[str, ...]
) -> int:
    """Show the GPUs, the driver and the CUDA that it is made for."""
    with ConsoleProgress() as progress:
        cluster = slurm.options_for_srun(machine, srun_options)
        result = detect_cluster(cluster, progress) if cluster else detect(machine.source())
        if save:
            result = save_targets(result, find_manifest(), env, progress)
    display.show(result, as_json, _show_machines)
    if result.saved:
        saved_as = f"saved as {', '.join(result.saved.names)} in {result.saved.manifest.name}"
        display.say(f"{saved_as}; `envbuilder lock` brings the locks up to date", err=True)
    return result.exit_code


def _show_machines(result: DetectResult) -> None:
    for index, (name, machine) in enumerate(result.machines.items()):
        if index:
            click.echo()
        if result.has_kinds:
            display.headline(name)
        display.show_fields(_fields_of(machine), indent="")
    display.show_findings_after_result(result.findings)


def _fields_of(machine: Machine) -> Iterator[tuple[str, str]]:
    system = [machine.os, machine.arch, f"glibc {show(machine.glibc)}" if machine.glibc else None]
    yield "System", ", ".join(filter(None, system)) or "unknown"
    driver = machine.driver or ("none" if machine.probed else "unknown")
    yield "Driver", f"{driver} (made for CUDA {show(machine.max_cuda)})" if machine.max_cuda else str(driver)
    for index, gpu in enumerate(machine.gpus):
        yield f"GPU {index}", _describe(gpu)
    for gpu in machine.hidden_gpus:
        yield "Hidden", _describe(gpu)


def _describe(gpu: Gpu) -> str:
    details = [
        str(gpu),
        f"{gpu.memory_mib} MiB" if gpu.memory_mib else None,
        f"{gpu.used_mib} MiB in use" if gpu.used_mib else None,
        f"{gpu.multiprocessors} multiprocessors" if gpu.multiprocessors else None,
        "no virtual memory management" if gpu.has_vmm is False else None,
        f"compute mode {gpu.compute_mode}" if gpu.compute_mode not in (None, "default") else None,
        gpu.driver_model,
    ]
    return ", ".join(filter(None, details))
