"""`envbuilder verify`."""

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.machine_options import MachineFlags, SlurmFlags, slurm_options, via_options
from envbuilder.cli.shared.outcome import show_verification
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.commands.verify import cluster_exit_code, verify, verify_on_cluster, verify_path
from envbuilder.model.errors import InputError
from envbuilder.project.manifest import find_manifest
from envbuilder.verify.verifier import Verifier


@click.command("verify")
@click.argument("words", nargs=-1, metavar="[NAME] [-- SRUN OPTIONS]")
@click.option("--env", "path", metavar="PATH", help="Verify any conda environment or venv: its folder or its python.")
@click.option("--allow-no-gpu", is_flag=True, help="Without a GPU, run the other steps and exit 0.")
@via_options
@slurm_options
@options.timeout
@options.as_json
def command(
    words: tuple[str, ...],
    path: str | None,
    allow_no_gpu: bool,
    machine: MachineFlags,
    slurm: SlurmFlags,
    timeout: float | None,
    as_json: bool,
) -> int:
    """Check an environment: libraries, devices, and a convolution on each GPU."""
    has_name = bool(words) and not words[0].startswith("-")
    name, srun_options = (words[0], words[1:]) if has_name else (None, words)
    with ConsoleProgress() as progress:
        cluster = slurm.options_for_srun(machine, srun_options)
        if path is not None and name:
            raise InputError(f"both {name} and --env name an environment", hint="give one of them")
        if path is not None and (cluster or machine.via):
            raise InputError("--env verifies on this machine only", hint="run the whole command on the other one")
        if cluster:
            outcome = verify_on_cluster(find_manifest(), name, cluster, timeout, progress)
            exit_code = cluster_exit_code(outcome, allow_no_gpu)
        else:
            verifier = Verifier(machine.source(), timeout, progress)
            if path is None:
                outcome = verify(find_manifest(), name, verifier, allow_no_gpu)
            else:
                outcome = verify_path(path, verifier, allow_no_gpu)
            exit_code = outcome.exit_code(needs_gpu=not allow_no_gpu and not outcome.stack.is_cpu_only)
    display.show(outcome, as_json, show_verification)
    return exit_code
