"""`envbuilder doctor`."""

from __future__ import annotations

import os
import stat
import sys
from pathlib import Path

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.machine_options import MachineFlags, machine_options
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.commands.doctor import DoctorReport, diagnose_log, diagnose_machine, write_report
from envbuilder.model.findings import errors_in


def _has_piped_input() -> bool:
    """A pipe that a script merely left open must not be waited on for ever, nor an empty one taken for a log."""
    try:
        mode = os.fstat(sys.stdin.fileno()).st_mode
    except (OSError, ValueError, AttributeError):
        return False
    if not (stat.S_ISFIFO(mode) or stat.S_ISREG(mode)):
        return False
    if sys.platform != "win32":
        import select

        # TensorFlow may take a while to print its first line.
        if not select.select([sys.stdin], [], [], 2)[0]:
            click.echo("waiting 15 s for a log on standard input (`--log -` waits without a limit)", err=True)
            if not select.select([sys.stdin], [], [], 15)[0]:
                return False
    return bool(sys.stdin.buffer.peek(1))  # type: ignore[union-attr]


@click.command("doctor")
@click.option(
    "--log", type=options.FILE, help="Diagnose this text: a log, a traceback, a whole post. - or a pipe is stdin."
)
@click.option("--env", metavar="NAME|PATH", help="Examine this environment; the active one by default.")
@click.option("--here", is_flag=True, help="With --log: the log comes from this machine, so use its facts.")
@machine_options
@click.option(
    "--report",
    type=options.FILE,
    is_flag=False,
    flag_value="-",
    metavar="[FILE]",
    help="Write Markdown for a bug report, without names or tokens.",
)
@options.as_json
def command(
    log: Path | None, env: str | None, here: bool, machine: MachineFlags, report: Path | None, as_json: bool
) -> int:
    """Name the cause and the fix of a failure, from a log or from the environment itself."""
    source = machine.source()
    log = log or (Path("-") if not env and _has_piped_input() else None)
    if log and env:
        raise click.UsageError("give either --log or --env")
    if not log and source.is_elsewhere:
        raise click.UsageError(
            "another machine can be diagnosed only from its log: add --log, or use `envbuilder check`"
        )
    with ConsoleProgress() as progress:
        result = diagnose_log(log, source, here) if log else diagnose_machine(env, progress)
    if report and str(report) != "-":
        write_report(result, report)
        display.say(f"wrote {report}; read it before you post it", err=True)
    if as_json:
        display.show_json(result.to_json() | ({"report": result.markdown()} if report else {}))
    elif str(report) == "-":
        click.echo(result.markdown(), nl=False)
    else:
        _show_report(result)
    return 1 if errors_in(result.findings) else 0


def _show_report(result: DoctorReport) -> None:
    if all(item.severity == "note" and item.code != "not-recognised" for item in result.findings):
        display.headline("No problem was found.", "green")
    display.show_findings(result.findings, evidence=True)
    click.echo()
    machine = str(result.machine) if result.machine.probed else str(result.machine).replace("no GPU", "GPU unknown")
    display.show_fields([("Machine", machine), ("Stack", str(result.stack) or "unknown")], indent="")
    for line in result.details:
        display.say(line, label="  ")
