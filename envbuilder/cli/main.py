"""The command, and the one place where errors become messages and exit codes."""

from __future__ import annotations

import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from envbuilder import __version__
from envbuilder.cli import display
from envbuilder.errors import EnvbuilderError, did_you_mean

# Each module of cli/ and its commands, in the order of --help. Only the one that is asked for is imported.
_COMMANDS = {
    "build": ("create", "install", "verify"),
    "use": ("run", "shell", "list", "remove", "clean"),
    "choose": ("detect", "plan", "check"),
    "diagnose": ("doctor", "explain"),
    "project": ("init", "add", "lock", "export", "bundle"),
    "catalog": ("catalog",),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _COMMANDS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = next((module for module, names in _COMMANDS.items() if cmd_name in names), None)
        if not module and not ctx.resilient_parsing:
            raise click.UsageError(
                f"no command {cmd_name!r}; {did_you_mean(cmd_name, self.list_commands(ctx), 'see --help')}"
            )
        values = vars(importlib.import_module(f"envbuilder.cli.{module}")).values() if module else ()
        return next((value for value in values if isinstance(value, click.Command) and value.name == cmd_name), None)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="envbuilder %(version)s")
def cli() -> None:
    """Build, lock and verify a TensorFlow environment that suits your NVIDIA GPU.

    Start with `envbuilder create tf-gpu`. If something is already broken, start with `envbuilder doctor`.
    """


def _report(error: EnvbuilderError, as_json: bool) -> None:
    display.show_findings(error.findings if error.exit_code != 2 else (), err=True)
    click.echo(f"{display.coloured('error')}: {error}" + (f"\nhint: {error.hint}" if error.hint else ""), err=True)
    if as_json:
        findings = [item.to_json() for item in error.findings]
        display.emit(
            {"error": str(error), "hint": error.hint, "pins": None, "gpu_verified": False, "findings": findings}
        )


def run(arguments: Sequence[str]) -> int:
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    as_json = "--json" in own and list(own[:1]) != ["run"]
    try:
        return int(cli.main(list(arguments), "envbuilder", standalone_mode=False, windows_expand_args=False) or 0)
    except EnvbuilderError as error:
        _report(error, as_json)
        return error.exit_code
    except click.ClickException as error:
        error.show()
        if as_json:
            display.emit({"error": error.format_message()})
        return error.exit_code
    except click.Abort:
        from envbuilder import processes

        processes.stop_all()
        click.echo("interrupted; run it again to carry on", err=True)
        return 130
    except OSError as error:
        from envbuilder.workflows.guard import in_words

        _report(in_words(error), as_json)
        return 1


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a legacy console cannot show every path or log line
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = run(sys.argv[1:])
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # a download thread may still be blocked on a socket, and teardown is a tenth of a quick command
