"""run, shell, list, remove and clean."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from envbuilder.cli import display, options
from envbuilder.model.errors import UnknownEnvironmentError
from envbuilder.system.progress import human_size

if TYPE_CHECKING:
    from envbuilder.workflows.listing import Row

_launching = options.together(
    options.name,
    click.option("--gpus", metavar="0,2|UUID|none", help="The GPUs that the program may use."),
    click.option("--sync", is_flag=True, help="Install first if the environment is missing or behind its lock."),
    click.option("--no-verify", is_flag=True, help="With --sync: skip the verification."),
)


class _Run(click.Command):
    """Everything after -- is the user's, and so is everything after the name if there is no --."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = [i for i, arg in enumerate(args) if not arg.startswith("-") and args[i - 1 : i] != ["--gpus"]]
        end = min(args.index("--") if "--" in args else len(args), words[1] if len(words) > 1 else len(args))
        ctx.meta["has_separator"] = args[end : end + 1] == ["--"]
        rest = super().parse_args(ctx, args[:end])
        ctx.params["command"] = args[end + 1 :] if ctx.meta["has_separator"] else args[end:]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..."]


def _launch(name: str | None, command: Sequence[str], gpus: str | None, sync: bool, no_verify: bool) -> int:
    from envbuilder.workflows import running

    if no_verify and not sync:
        raise click.UsageError("--no-verify goes with --sync")
    devices = running.visible_devices(gpus)
    target = running.up_to_date(name) if sync else None
    if sync and not target:
        progress = display.steps()
        findings = running.synchronise(name, not no_verify, progress)
        progress.close()
        display.show_findings(findings, err=True)
    if not target or devices is not None:  # other GPUs may need another group's build
        target = running.prepare(name, devices)
    if target.warning:
        display.show_in_one_line(target.warning, err=True)
    return running.start(target, command, devices)


@click.command(cls=_Run)
@_launching
def run(name: str | None, command: list[str], gpus: str | None, sync: bool, no_verify: bool) -> int:
    """Run a command in an environment."""
    if not command:
        raise click.UsageError("give a command after --, as in: envbuilder run -- python train.py")
    try:
        return _launch(name, command, gpus, sync, no_verify)
    except UnknownEnvironmentError as error:
        if name and not click.get_current_context().meta["has_separator"]:
            error.hint = f"if {name} is the command, put -- before it: envbuilder run -- {shlex.join([name, *command])}"
        raise


@click.command()
@_launching
def shell(name: str | None, gpus: str | None, sync: bool, no_verify: bool) -> int:
    """Start your shell in an environment."""
    return _launch(name, (), gpus, sync, no_verify)


def _status(row: Row) -> str:
    if row.gpu_verified:
        status = "verified on this GPU"
    elif row.verified_on and row.status != "failed":
        status = "not verified here"
    else:
        status = "verified on the CPU only" if row.status == "verified" else row.status
    return f"{status}, orphan" if row.environment.is_orphan else status


def _cells(row: Row) -> list[str]:
    environment, pins = row.environment, row.generation.stack.pins()
    prefix = environment.usable_path(row.group, row.generation)
    return [
        environment.name,
        pins["tensorflow"] or "",
        pins["cuda"] or "",
        _status(row),
        str(environment.project),
        str(prefix),
    ]


@click.command("list")
@options.as_json
def list_environments(as_json: bool) -> None:
    """List the installed environments."""
    from envbuilder.workflows import listing

    result = listing.list_environments()
    if as_json:
        display.emit(result.to_json())
        return
    if result.rows:
        display.show_table(["Name", "TensorFlow", "CUDA", "Status", "Project", "Prefix"], map(_cells, result.rows))
    elif not result.findings:
        click.echo("There are no environments. Make one with `envbuilder create tf-gpu`.")
    for row in result.rows:
        if row.findings:
            display.show_in_one_line(
                row.findings[0], place=None if row.environment.is_orphan else row.environment.project
            )
    display.show_findings(result.findings)


@click.command()
@options.name
@options.as_json
def remove(name: str | None, as_json: bool) -> None:
    """Delete an installed environment. Its manifest and locks stay."""
    from envbuilder.workflows import cleaning

    environment, freed = cleaning.remove(name, display.steps())
    if as_json:
        findings = [item.to_json() for item in freed.findings]
        display.emit({"name": environment.name, "freed_bytes": freed.size, "findings": findings})
    else:
        size = human_size(freed.size)
        click.echo(f"Removed {environment.name} and freed {size}. `envbuilder clean` frees its cached packages.")
        display.show_findings(freed.findings)


@click.command()
@click.option("--keep-cache", is_flag=True, help="Delete only earlier, failed and half-built generations.")
@click.option("--orphans", is_flag=True, help="Also remove environments whose project's folder is gone.")
@click.option("--dry-run", is_flag=True, help="Only say how much would be freed.")
@options.as_json
def clean(keep_cache: bool, orphans: bool, dry_run: bool, as_json: bool) -> None:
    """Free the caches, and builds that are no longer current."""
    from envbuilder.workflows import cleaning

    freed = cleaning.clean(keep_cache, orphans, dry_run, display.steps())
    if as_json:
        findings = [item.to_json() for item in freed.findings]
        display.emit({"freed_bytes": freed.size, "dry_run": dry_run, "findings": findings})
    else:
        click.echo(f"{'Would free' if dry_run else 'Freed'} {human_size(freed.size)}.")
        display.show_findings(freed.findings)
