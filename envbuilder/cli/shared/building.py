"""The options of commands that build an environment."""

from pathlib import Path
from typing import NamedTuple

import click

from envbuilder.cli.shared import options
from envbuilder.commands.shared.building import InstallOptions
from envbuilder.locking.facts import DependencyChoice
from envbuilder.model.specifiers import normalise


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


class DependencyGroupFlags(NamedTuple):
    only: tuple[str, ...]
    without: tuple[str, ...]
    no_groups: bool
    all_groups: bool

    def choice(self) -> DependencyChoice | None:
        """Return the dependency groups to install; None if the flags do not say."""
        if sum(map(bool, self)) > 1:
            raise click.UsageError("give only one of --group, --no-group, --no-groups and --all-groups")
        if self.only or self.no_groups:
            return DependencyChoice(only=tuple(map(normalise, self.only)))
        if self.without or self.all_groups:
            return DependencyChoice(without=tuple(map(normalise, self.without)))
        return None


dependency_group_options = options.gathered(
    "grouping",
    DependencyGroupFlags,
    click.option("--group", "only", multiple=True, metavar="NAME", help="Take only this dependency group. Repeatable."),
    click.option("--no-group", "without", multiple=True, metavar="NAME", help="Leave this one out. Repeatable."),
    click.option("--no-groups", is_flag=True, help="Leave all dependency groups out."),
    click.option("--all-groups", is_flag=True, help="Take them all; `install` otherwise keeps its last choice."),
)
