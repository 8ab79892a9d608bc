"""`envbuilder add`."""

import os
from typing import NamedTuple

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.lock_display import show_locks
from envbuilder.cli.shared.outcome import show_build
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.commands.add import AddOptions, add
from envbuilder.commands.lock import LockResult
from envbuilder.project.changes import ManifestChanges, relative_to_project
from envbuilder.project.manifest import CONDA_MARK, find_manifest
from envbuilder.verify.result import Outcome


class _PackageFlags(NamedTuple):
    packages: tuple[str, ...]
    conda: bool
    editable: tuple[str, ...]

    def as_with_arguments(self) -> list[str]:
        """Return the packages as `--with` would take them."""
        named = [CONDA_MARK + package if self.conda else package for package in self.packages]
        return named + [f"-e {os.path.join('.', path)}" for path in self.editable]


@click.command("add")
@options.gathered(
    "asked",
    _PackageFlags,
    click.argument("packages", nargs=-1, metavar="PKG..."),
    click.option("--conda", is_flag=True, help="Take them from conda, not from PyPI."),
    click.option("--editable", "-e", multiple=True, metavar="PATH", help="A local project, installed in place."),
)
@click.option("--env", "name", metavar="NAME", help="The environment to add them to.")
@click.option("--no-install", is_flag=True, help="Only lock, even if the environment is installed.")
@options.offline
@options.no_build
@options.as_json
def command(
    asked: _PackageFlags, name: str | None, no_install: bool, offline: bool, no_build: bool, as_json: bool
) -> int:
    """Add packages to the manifest and the locks, and to the environment if it is installed."""
    if not asked.packages and not asked.editable:
        raise click.UsageError("name a package")
    manifest = find_manifest()
    packages = [relative_to_project(package, manifest.root) for package in asked.as_with_arguments()]
    request = AddOptions(
        ManifestChanges.parse(packages=packages), install=not no_install, offline=offline, no_build=no_build
    )
    with ConsoleProgress() as progress:
        result = add(manifest, name, request, progress)
    if isinstance(result, LockResult):
        display.show(result, as_json, show_locks)
        return result.exit_code
    display.show(result, as_json, _show_added)
    return result.exit_code()


def _show_added(outcome: Outcome) -> None:
    """Print the outcome. The notes about a stack were given when it was chosen, and are not repeated."""
    show_build(outcome, with_notes=bool(outcome.chosen_for))
