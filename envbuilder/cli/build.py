"""create, install and verify."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from envbuilder.cli import display, options

if TYPE_CHECKING:
    from envbuilder.verify.result import Outcome
    from envbuilder.workflows.building import InstallOptions


def options_of(given: options.Given) -> InstallOptions:
    from envbuilder.workflows.building import InstallOptions

    if given["no_verify"] and given["require_gpu"]:
        raise click.UsageError("--require-gpu needs the verification that --no-verify skips")
    return InstallOptions(
        not given["no_verify"], given["force"], given["rebuild"], given["prefix"], given["timeout"], given["offline"]
    )


def _show_steps(outcome: Outcome) -> None:
    if outcome.parts and all(part.steps for part in outcome.parts.values()):
        rows = [
            [name, part.stack.tensorflow or "" if part.log else "", *(step["status"] for step in part.steps)]
            for name, part in outcome.parts.items()
        ]
        display.show_table(["", "TensorFlow", *(step["name"] for step in outcome.steps)], rows)
        return
    for step in outcome.steps if outcome.log else ():
        status = display.coloured(step["status"], f"{step['status']:<8}")
        click.echo(f"  {status} {step['name']:<12} {(step['detail'].splitlines() or [''])[0][:200]}")


def report(outcome: Outcome, as_json: bool, needs_gpu: bool, is_build: bool = True) -> int:
    click.get_current_context().close()
    if as_json:
        display.emit(outcome.to_json())
    else:
        last = [item for item in outcome.findings if item.code == "gpu-not-verified"]
        _show_steps(outcome)
        shown = [
            item
            for item in outcome.findings
            if item not in last and (outcome.changed or outcome.log or item.severity != "note")
        ]
        display.show_findings(shown)
        if is_build and not outcome.failed:
            click.secho(f"\n{outcome.name} is {'ready' if outcome.changed else 'up to date'}", bold=True)
            for part in outcome.parts.values() or [outcome]:
                quoted = f'"{part.prefix}"' if os.name == "nt" else shlex.quote(str(part.prefix))
                click.echo(f"  stack     {part.stack}\n  activate  conda activate {quoted}")
            click.echo(f"  why       {outcome.reason or 'it is the locked one; --upgrade chooses again'}")
            click.echo(
                f"  run       envbuilder run {outcome.name} -- python train.py\n"
                f"  shell     envbuilder shell {outcome.name}"
            )
            if outcome.files:
                folder = os.path.relpath(os.path.commonpath([path.parent for path in outcome.files]))
                click.echo(f"  commit    the manifest and {folder}, whose environment.yml gives each pin's reason")
        elif is_build:
            kept = (
                "The build is kept; what was there before is unchanged." if outcome.changed else "Nothing was changed."
            )
            click.echo(f"\n{outcome.name} failed verification. {kept}")
        display.show_findings(last[:1])
        if outcome.gpu_verified:
            click.secho("GPU verified", fg="green", bold=True)
    return 1 if outcome.failed else 3 if needs_gpu and not outcome.gpu_verified else 0


@click.command()
@options.name
@options.machine
@options.constraints
@options.locking
@options.building
@click.option("--kernel", is_flag=True, help="Add ipykernel and register a Jupyter kernel.")
@options.as_json
def create(name: str | None, kernel: bool, as_json: bool, **given: Any) -> int:
    """Detect the GPU, choose a stack, lock it, install it and prove it."""
    site = options.site_of(given).probe_early()
    from envbuilder.workflows import creating
    from envbuilder.workflows.locking import LockOptions

    wishes, chosen = options.wishes_of(given), options_of(given)._replace(kernel=kernel)
    how = LockOptions(given["upgrade"], given["solver"], given["offline"])
    outcome = creating.create(name, site, wishes, how, chosen, display.steps())
    return report(outcome, as_json, given["require_gpu"])


@click.command()
@options.name
@click.option(
    "--lock", "lock_file", type=options.FILE, help="Install this conda-lock file, ours or stock conda-lock's."
)
@click.option(
    "--bundle", "bundle_file", type=options.FILE, help="Install this archive from `envbuilder bundle`, with no network."
)
@options.machine
@options.building
@options.offline
@click.option("--stamp", type=options.FILE, help="Touch this file on success (for make).")
@options.as_json
def install(
    name: str | None, lock_file: Path | None, bundle_file: Path | None, stamp: Path | None, as_json: bool, **given: Any
) -> int:
    """Install the committed lock that suits this machine, and prove it."""
    site = options.site_of(given).probe_early()
    from envbuilder.workflows import building

    if lock_file and bundle_file:
        raise click.UsageError("give either --lock or --bundle")
    outcome = building.install(name, site, options_of(given), display.steps(), lock_file, bundle_file)
    status = report(outcome, as_json, given["require_gpu"])
    if stamp and status == 0:
        building.write_stamp(stamp, outcome.prefix)
    return status


@click.command()
@click.argument("words", nargs=-1, metavar="[NAME] [-- SRUN OPTIONS]")
@click.option("--allow-no-gpu", is_flag=True, help="Without a GPU, run the other steps and exit 0.")
@options.via
@options.slurm
@options.timeout
@options.as_json
def verify(words: tuple[str, ...], allow_no_gpu: bool, as_json: bool, **given: Any) -> int:
    """Prove an environment: libraries, devices, and a convolution on each GPU."""
    name = words[0] if words and not words[0].startswith("-") else None
    if cluster := options.slurm_of(given, words[name is not None :]):
        from envbuilder.workflows.cluster import verify as verify_cluster

        outcome = verify_cluster(name, cluster, given["timeout"], display.steps())
        is_unproved = not any(part.gpu_verified for part in outcome.parts.values())
        return report(outcome, as_json, is_unproved and not allow_no_gpu, is_build=False)
    from envbuilder.workflows import proving

    outcome = proving.verify(name, options.site_of(given), allow_no_gpu, given["timeout"], display.steps())
    return report(outcome, as_json, not allow_no_gpu, is_build=False)
