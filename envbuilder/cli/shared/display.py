"""Print results on standard output, and errors on standard error."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

import click

from envbuilder.cli.shared.wrapping import terminal_width, wrap
from envbuilder.model.documents import Json
from envbuilder.model.findings import Finding, RawFact, Severity, worst_first

_COLOURS = {
    "error": "red",
    "failed": "red",
    "broken": "red",
    "warning": "yellow",
    "risky": "yellow",
    "unknown": "yellow",
    "passed": "green",
    "ok": "green",
    "note": "cyan",
}
_WIDTH_OF_A_PIPE = 400
# Beside a label that leaves less than this, the text goes on the next line.
_LEAST_ROOM = 30


def coloured(word: str, text: str | None = None) -> str:
    """Return `text`, or the word itself, in the colour of a severity, a verdict or a status."""
    return click.style(text or word, fg=_COLOURS.get(word), bold=word in _COLOURS)


class Result(Protocol):
    """What a command returns."""

    def to_json(self) -> Json: ...


R = TypeVar("R", bound=Result)


def show(result: R, as_json: bool, show_text: Callable[[R], None]) -> None:
    """Print a command's result: its own JSON, or text for a person."""
    if as_json:
        show_json(result.to_json())
    else:
        show_text(result)


def show_json(document: Json) -> None:
    click.echo(json.dumps(document, indent=2))


def say(text: str, label: str = "", styled_label: str = "", err: bool = False, dim: bool = False) -> None:
    """Print text after a label, wrapped between words so that it stays in its own column."""
    width = terminal_width(sys.stderr if err else sys.stdout)
    if width and len(text) > width - len(label) and width - len(label) < _LEAST_ROOM:
        click.echo((styled_label or label).rstrip(), err=err)
        label, styled_label = " " * 6, ""
    for index, line in enumerate(wrap(text, width - len(label) if width else None)):
        start = (styled_label or label) if index == 0 else " " * len(label)
        click.echo(start + (click.style(line, dim=True) if dim else line), err=err)


def headline(text: str, colour: str | None = None) -> None:
    """Print a command's result, in bold."""
    for line in wrap(text, terminal_width(sys.stdout)):
        click.secho(line, fg=colour, bold=True)


def show_fields(fields: Iterable[tuple[str, str]], indent: str = "  ", dim: bool = False) -> None:
    """Print names with their values in a column beside them."""
    rows = list(fields)
    column = max((len(name) for name, _ in rows), default=0) + 2
    for name, value in rows:
        say(value, label=indent + name.ljust(column), dim=dim)


def say_with_severity(severity: Severity, text: str, err: bool = False) -> None:
    """Print a message that starts with "error:", "warning:" or "note:"."""
    say(text, f"{severity}: ", styled_label=f"{coloured(severity)}: ", err=err)


def show_findings(findings: Iterable[Finding], evidence: bool = False, why: bool = False, err: bool = False) -> None:
    """Print findings with their fixes, and the evidence for errors.

    `evidence` adds that for warnings and notes. `why` does too, and also adds the raw facts.
    """
    for item in findings:
        say_with_severity(item.severity, f"{item.message} [{item.code}]", err)
        for line in item.evidence:
            is_wanted = evidence or item.severity == "error"
            if why or (is_wanted and not isinstance(line, RawFact)):
                say(line, label="  | ", err=err, dim=True)
        if item.fix not in ("", "none needed"):
            say(item.fix, label="  fix: ", err=err)


def show_findings_after_result(findings: Sequence[Finding], why: bool = False) -> None:
    """Print findings below a result, the worst first, with an empty line before them."""
    if findings:
        click.echo()
        show_findings(worst_first(findings), why=why)


def show_briefly(item: Finding, err: bool = False, place: Path | None = None) -> None:
    """Print a finding whose fix is one command, which is to be run in `place` if that is given."""
    message = " ".join(item.message.split())
    where = f" in {place}" if place else ""
    say_with_severity(item.severity, f"{message}; run `{item.fix}`{where} [{item.code}]", err)


def show_written(paths: Iterable[Path]) -> None:
    for path in paths:
        click.echo(f"wrote {os.path.relpath(path) if path.is_relative_to(Path.cwd()) else path}")


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell, style=_COLOURS.get(cell, "")) for cell in row))
    Console(width=terminal_width(sys.stdout) or _WIDTH_OF_A_PIPE).print(table)
