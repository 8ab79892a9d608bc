"""`envbuilder drop`."""

import click

from envbuilder.cli.shared import options
from envbuilder.cli.shared.editing import EditingFlags, editing_options, show_edited
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.commands.drop import changes_that_drop, drop
from envbuilder.project.manifest import find_manifest


@click.command("drop")
@click.argument("packages", nargs=-1, required=True, metavar="PKG...")
@click.option("--group", metavar="NAME", help="Take them out of this dependency group only.")
@click.option("--env", "name", metavar="NAME", help="The environment to take them out of.")
@editing_options
@options.as_json
def command(
    packages: tuple[str, ...], group: str | None, name: str | None, editing: EditingFlags, as_json: bool
) -> int:
    """Take packages out of the manifest and the locks, and out of the environment if it is installed."""
    manifest = find_manifest()
    name = manifest.name_or_default(name)
    changes = changes_that_drop(packages, group, manifest, name)
    with ConsoleProgress() as progress:
        result = drop(manifest, name, editing.options_for(changes), progress)
    return show_edited(result, as_json)
