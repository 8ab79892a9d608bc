"""doctor and explain."""

from __future__ import annotations

import os
import stat
import sys
from pathlib import Path
from typing import Any

import click

from envbuilder.cli import display, options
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


@click.command()
@click.option(
    "--log", type=options.FILE, help="Diagnose this text: a log, a traceback, a whole post. - or a pipe is stdin."
)
@click.option("--env", metavar="NAME|PATH", help="Examine this environment; the active one by default.")
@click.option("--here", is_flag=True, help="With --log: the log comes from this machine, so use its facts.")
@options.machine
@click.option(
    "--report",
    type=options.FILE,
    is_flag=False,
    flag_value="-",
    metavar="[FILE]",
    help="Write Markdown for a bug report, without names or tokens.",
)
@options.as_json
def doctor(log: Path | None, env: str | None, here: bool, report: Path | None, as_json: bool, **given: Any) -> int:
    """Name the cause and the fix of a failure, from a log or from the environment itself."""
    from envbuilder.workflows import doctoring

    site = options.site_of(given)
    log = log or (Path("-") if not env and _has_piped_input() else None)
    if log and env:
        raise click.UsageError("give either --log or --env")
    if not log and (site.described or site.via):
        raise click.UsageError(
            "another machine can be diagnosed only from its log: add --log, or use `envbuilder check`"
        )
    result = doctoring.of_text(log, site, here) if log else doctoring.of_machine(env, display.steps())
    if report and str(report) != "-":
        doctoring.write_report(result, report)
        click.echo(f"wrote {report}; read it before you post it", err=True)
    if as_json:
        display.emit(result.to_json() | ({"report": result.markdown()} if report else {}))
    elif str(report) == "-":
        click.echo(result.markdown(), nl=False)
    else:
        machine = str(result.machine) if result.machine.probed else str(result.machine).replace("no GPU", "GPU unknown")
        click.echo(
            "\n".join(
                [
                    f"Machine  {machine}",
                    f"Stack    {str(result.stack) or 'unknown'}",
                    *(f"  {line}" for line in result.details),
                    "",
                ]
            )
        )
        display.show_findings(result.findings, evidence=True)
        if all(item.severity == "note" and item.code != "not-recognised" for item in result.findings):
            click.secho("No problem was found.", fg="green")
    return 1 if errors_in(result.findings) else 0


@click.command()
@click.argument("code", required=False)
@options.as_json
def explain(code: str | None, as_json: bool) -> None:
    """Explain a finding's code, or list them all."""
    from envbuilder.workflows import cataloguing

    found = cataloguing.explain(code) if code else cataloguing.explanations()
    if as_json:
        display.emit({"codes": found} | ({"code": code, **found[code]} if code in found else {}))
    elif code:
        for name, entry in found.items():
            click.echo(f"{click.style(name, bold=True)} (cause: {entry['cause']})\n  {entry['explanation']}")
            click.echo("  fix: " + entry["fix"].replace("\n", "\n       ") + "\n" if "fix" in entry else "", nl=False)
    else:
        display.show_table(["Code", "Cause"], sorted([name, entry["cause"]] for name, entry in found.items()))
