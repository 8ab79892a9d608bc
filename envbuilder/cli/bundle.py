"""`envbuilder bundle`."""

import shlex
from pathlib import Path

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.commands.bundle import BundleResult, bundle
from envbuilder.project.manifest import find_manifest
from envbuilder.system.progress import human_size


@click.command("bundle")
@options.name
@click.option(
    "--output", "-o", type=click.Path(path_type=Path, dir_okay=False), help="The file; NAME.envbuilder.zip by default."
)
@options.offline
@options.as_json
def command(name: str | None, output: Path | None, offline: bool, as_json: bool) -> None:
    """Pack the locks and their packages into one archive, for a machine with no network."""
    with ConsoleProgress() as progress:
        result = bundle(find_manifest(), name, output, offline, progress)
    display.show(result, as_json, _show_bundle)


def _show_bundle(result: BundleResult) -> None:
    display.show_written([result.path])
    size = human_size(result.size)
    display.say(f"It is {size}. On the other machine: envbuilder install --bundle {shlex.quote(result.path.name)}")
