"""The options of commands that build an environment."""

from pathlib import Path
from typing import NamedTuple

import click

from envbuilder.cli.shared import options
from envbuilder.commands.shared.building import InstallOptions


class BuildFlags(NamedTuple):
    prefix: Path | None
    no_verify: bool
    require_gpu: bool
    force: bool
    rebuild: bool
    timeout: float | None

    def install_options(self, offline: bool, no_build: bool) -> InstallOptions:
        if self.no_verify and self.require_gpu:
            raise click.UsageError("--require-gpu needs the verification that --no-verify skips")
        return InstallOptions(
            verify=not self.no_verify,
            force=self.force,
            rebuild=self.rebuild,
            prefix=self.prefix,
            timeout=self.timeout,
            offline=offline,
            no_build=no_build,
        )


build_options = options.gathered(
    "building",
    BuildFlags,
    click.option("--prefix", type=click.Path(path_type=Path), help="Where the environment is to be."),
    click.option("--no-verify", is_flag=True, help="Skip the verification."),
    click.option("--require-gpu", is_flag=True, help="Exit 3 unless it was verified on a GPU."),
    click.option("--force", is_flag=True, help="Install a lock that does not suit this machine."),
    click.option("--rebuild", is_flag=True, help="Build anew even if nothing changed."),
    options.timeout,
)
