"""`envbuilder remove`."""

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.commands.remove import RemoveResult, remove
from envbuilder.project.manifest import find_manifest
from envbuilder.system.progress import human_size


@click.command("remove")
@options.name
@options.as_json
def command(name: str | None, as_json: bool) -> None:
    """Delete an installed environment. Its manifest and locks stay."""
    with ConsoleProgress() as progress:
        result = remove(find_manifest(), name, progress)
    display.show(result, as_json, _show_removed)


def _show_removed(result: RemoveResult) -> None:
    size = human_size(result.freed_bytes)
    display.say(f"Removed {result.name} and freed {size}. `envbuilder clean` frees its cached packages.")
    display.show_findings(result.findings)
