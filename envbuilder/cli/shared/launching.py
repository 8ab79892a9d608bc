"""What `run` and `shell` share: their options, and finding the build to start in."""

from typing import NamedTuple

import click

from envbuilder.cli import install
from envbuilder.cli.shared import display, options
from envbuilder.commands.run import Launch, launch_if_up_to_date, prepare_launch, visible_devices
from envbuilder.project.manifest import find_manifest


class LaunchFlags(NamedTuple):
    name: str | None
    gpus: str | None
    sync: bool
    no_verify: bool


launch_options = options.gathered(
    "flags",
    LaunchFlags,
    options.name,
    click.option("--gpus", metavar="0,2|UUID|none", help="The GPUs that the program may use."),
    click.option("--sync", is_flag=True, help="Install first if the environment is missing or behind its lock."),
    click.option("--no-verify", is_flag=True, help="With --sync: skip the verification."),
)


def find_launch(flags: LaunchFlags) -> Launch:
    """Find the build to start in, installing it first with --sync, and warn if it is behind."""
    if flags.no_verify and not flags.sync:
        raise click.UsageError("--no-verify goes with --sync")
    devices = visible_devices(flags.gpus)
    manifest = find_manifest()
    launch = launch_if_up_to_date(manifest, flags.name) if flags.sync else None
    if flags.sync and not launch:
        install.install_before_launch(manifest, flags.name, verify=not flags.no_verify)
    if not launch or devices is not None:  # other GPUs may need another group's build
        launch = prepare_launch(manifest, flags.name, devices)
    if launch.warning:
        display.show_briefly(launch.warning, err=True)
    return launch
