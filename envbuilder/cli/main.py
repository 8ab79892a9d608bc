"""The command, and the one place where errors become messages and exit codes."""

from __future__ import annotations

import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from envbuilder import __version__
from envbuilder.cli import display, streams
from envbuilder.model.errors import EnvbuilderError, FileError, InputError, InterruptionError, UsageError, did_you_mean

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


def _emit_error(error: EnvbuilderError) -> None:
    findings = [item.to_json() for item in error.findings]
    document = {"error": str(error), "code": error.code, "hint": error.hint}
    display.emit(document | {"pins": None, "gpu_verified": False, "findings": findings})


def _show_error(error: EnvbuilderError) -> None:
    display.show_findings(() if isinstance(error, InputError) else error.findings, err=True)
    click.echo(f"{display.coloured('error')}: {error}" + (f"\nhint: {error.hint}" if error.hint else ""), err=True)


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    failure: EnvbuilderError
    try:
        return int(cli.main(list(arguments), "envbuilder", standalone_mode=False, windows_expand_args=False) or 0)
    except EnvbuilderError as error:
        failure = error
        _show_error(failure)
    except OSError as error:
        from envbuilder.system.storage import file_error

        failure = file_error(error)
        _show_error(failure)
    except click.ClickException as error:
        failure = UsageError(error.format_message())
        error.show()
    except click.Abort:
        from envbuilder.system import processes

        processes.stop_all()
        failure = InterruptionError("interrupted; run it again to carry on")
        click.echo(failure, err=True)
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    if "--json" in own and own[0] != "run":
        _emit_error(failure)
    return failure.exit_code


def main() -> NoReturn:
    output = streams.take_over()
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = run(sys.argv[1:])
    if output.failure:
        status = status or 1
        if not isinstance(output.failure, BrokenPipeError):  # as after `| head`
            _show_error(FileError(f"cannot write to standard output: {output.failure.strerror}"))
    os._exit(status)  # a download thread may still be blocked on a socket, and teardown is a tenth of a quick command
