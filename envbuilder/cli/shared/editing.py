"""The options and the display that `add` and `drop` share."""

from typing import NamedTuple

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.lock_display import show_locks
from envbuilder.cli.shared.outcome import show_build
from envbuilder.commands.add import AddOptions
from envbuilder.commands.lock import LockResult
from envbuilder.project.changes import ManifestChanges
from envbuilder.verify.result import Outcome


class EditingFlags(NamedTuple):
    no_install: bool
    no_verify: bool
    offline: bool
    no_build: bool

    def options_for(self, changes: ManifestChanges) -> AddOptions:
        return AddOptions(changes, not self.no_install, self.offline, self.no_build, verify=not self.no_verify)


editing_options = options.gathered(
    "editing",
    EditingFlags,
    click.option("--no-install", is_flag=True, help="Only lock, even if the environment is installed."),
    click.option("--no-verify", is_flag=True, help="Install without the verification."),
    options.offline,
    options.no_build,
)


def show_edited(result: Outcome | LockResult, as_json: bool) -> int:
    """Print the new locks or the new build, and return the exit code."""
    if isinstance(result, LockResult):
        display.show(result, as_json, show_locks)
        return result.exit_code
    display.show(result, as_json, _show_rebuilt)
    return result.exit_code()


def _show_rebuilt(outcome: Outcome) -> None:
    """Print the outcome. The notes about a stack were given when it was chosen, and are not repeated."""
    show_build(outcome, with_notes=bool(outcome.chosen_for))
