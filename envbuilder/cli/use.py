"""run, shell, list, remove and clean."""

from __future__ import annotations

import click

from envbuilder.cli import display, options
from envbuilder.progress import human_size

_gpus = click.option("--gpus", metavar="0,2|UUID|none", help="The GPUs that the program may use.")


class _Run(click.Command):
    """Everything after -- is the user's, and so is everything after the name if there is no --."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = [i for i, arg in enumerate(args) if not arg.startswith("-") and args[i - 1 : i] != ["--gpus"]]
        end = min(args.index("--") if "--" in args else len(args), words[1] if len(words) > 1 else len(args))
        rest = super().parse_args(ctx, args[:end])
        ctx.params["command"] = args[end + (args[end : end + 1] == ["--"]) :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..."]


@click.command(cls=_Run)
@options.name
@_gpus
def run(name: str | None, command: list[str], gpus: str | None) -> int:
    """Run a command in an environment."""
    from envbuilder.workflows import managing

    if not command:
        raise click.UsageError("give a command, as in: envbuilder run tf-gpu -- python train.py")
    return managing.run(name, command, gpus)


@click.command()
@options.name
@_gpus
def shell(name: str | None, gpus: str | None) -> int:
    """Start your shell in an environment."""
    from envbuilder.workflows import managing

    return managing.run(name, (), gpus)


@click.command("list")
@options.as_json
def list_environments(as_json: bool) -> None:
    """List the installed environments."""
    from envbuilder.workflows import managing

    rows = managing.listing()
    if as_json:
        display.emit({"environments": rows})
    elif not rows:
        click.echo("There are no environments. Make one with `envbuilder create tf-gpu`.")
    else:
        for row in rows:
            row["status"] += (" on a GPU" if row["gpu_verified"] else " on the CPU only") * (
                row["status"] == "verified"
            )
        display.show_table(
            ["Name", "TensorFlow", "CUDA", "Status", "Project", "Prefix"],
            [
                [
                    r["name"],
                    r["pins"]["tensorflow"] or "",
                    r["pins"]["cuda"] or "",
                    r["status"],
                    r["project"],
                    r["prefix"],
                ]
                for r in rows
            ],
        )


@click.command()
@options.name
@options.as_json
def remove(name: str | None, as_json: bool) -> None:
    """Delete an installed environment. Its manifest and locks stay."""
    from envbuilder.workflows import managing

    environment, freed = managing.remove(name, display.steps())
    if as_json:
        display.emit({"name": environment.name, "freed_bytes": freed})
    else:
        click.echo(
            f"Removed {environment.name} and freed {human_size(freed)}. `envbuilder clean` frees its cached packages."
        )


@click.command()
@click.option("--keep-cache", is_flag=True, help="Delete only earlier, failed and half-built generations.")
@click.option("--dry-run", is_flag=True, help="Only say how much would be freed.")
@options.as_json
def clean(keep_cache: bool, dry_run: bool, as_json: bool) -> None:
    """Free the caches, and builds that are no longer current."""
    from envbuilder.workflows import managing

    freed = managing.clean(keep_cache, dry_run, display.steps())
    if as_json:
        display.emit({"freed_bytes": freed, "dry_run": dry_run})
    else:
        click.echo(f"{'Would free' if dry_run else 'Freed'} {human_size(freed)}.")
