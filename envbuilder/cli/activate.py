"""`envbuilder activate`."""

import os
import shlex
import sys

import click

from envbuilder.cli.shared import display, options
from envbuilder.commands.activate import ActivateResult, activate, undo
from envbuilder.commands.run import prepare_launch
from envbuilder.environment.current_shell import SHELLS, detect_shell, shell_named
from envbuilder.project.manifest import find_manifest

_HOW_TO_EVALUATE = {"fish": "{} | source", "powershell": "{} | Out-String | Invoke-Expression"}


@click.command("activate")
@options.name
@click.option("--shell", "shell_name", metavar="|".join(SHELLS), help="The shell, if it is not the one you are in.")
@click.option("--undo", "is_undo", is_flag=True, help="Print what leaves the environment again.")
@options.as_json
def command(name: str | None, shell_name: str | None, is_undo: bool, as_json: bool) -> None:
    """Print what activates an environment in the current shell.

    \b
    bash, zsh, .envrc   eval "$(envbuilder activate)"
    fish                envbuilder activate | source
    PowerShell          envbuilder activate | Out-String | Invoke-Expression
    """
    if is_undo and name is not None:
        raise click.UsageError("--undo leaves whichever environment is active, and takes no name")
    shell = detect_shell() if shell_name is None else shell_named(shell_name)
    if is_undo:
        result = undo(shell)
    else:
        manifest = find_manifest()
        result = activate(prepare_launch(manifest, name), manifest, shell)
    display.show(result, as_json, _show_script)


def _show_script(result: ActivateResult) -> None:
    """Print the script, and nothing else, on standard output. A path's bytes stay as they are in any locale."""
    for item in result.findings:
        display.show_briefly(item, err=True)
    click.echo(os.fsencode(result.script), nl=False)
    if sys.stdout.isatty():
        words = shlex.join(["envbuilder", "activate", result.name or "--undo"])
        line = _HOW_TO_EVALUATE.get(result.shell, 'eval "$({})"').format(words)
        display.say(f"nothing has changed yet; your shell must evaluate this: {line}", label="hint: ", err=True)
