"""`envbuilder shell`."""

import click

from envbuilder.cli.shared.launching import LaunchFlags, find_launch, launch_options
from envbuilder.commands.shell import shell


@click.command("shell")
@launch_options
def command(flags: LaunchFlags) -> int:
    """Start your shell in an environment."""
    return shell(find_launch(flags))
