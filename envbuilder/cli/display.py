"""Results on standard output; progress and errors on standard error. rich loads only for a download or a table."""

from __future__ import annotations

import json
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from envbuilder.system.progress import Progress, human_size

if TYPE_CHECKING:
    from pathlib import Path

    import rich.progress

    from envbuilder.model.findings import Finding

COLOURS = {
    **dict.fromkeys(("error", "failed", "broken"), "red"),
    **dict.fromkeys(("warning", "risky", "unknown"), "yellow"),
    **dict.fromkeys(("passed", "ok"), "green"),
    "note": "cyan",
}


def coloured(word: str, text: str | None = None) -> str:
    return click.style(text or word, fg=COLOURS.get(word), bold=word in COLOURS)


def emit(document: dict[str, Any]) -> None:
    click.echo(json.dumps({**document, "findings": document.get("findings", [])}, indent=2))


def show_findings(findings: Iterable[Finding], evidence: bool = False, err: bool = False) -> None:
    """Evidence is shown for errors, and for the rest on request."""
    for item in findings:
        lines = [f"{coloured(item.severity)}: {item.message} {click.style(f'[{item.code}]', dim=True)}"]
        lines += [
            click.style(f"  | {line}", dim=True) for line in item.evidence if evidence or item.severity == "error"
        ]
        lines += ["  fix: " + item.fix.replace("\n", "\n       ")] if item.fix not in ("", "none needed") else []
        click.echo("\n".join(lines), err=err)


def show_in_one_line(item: Finding, err: bool = False, place: Path | None = None) -> None:
    """A finding whose fix is one command, which is to be run in `place` if that is given."""
    fix = f"run `{item.fix}`" + (f" in {place}" if place else "")
    message = " ".join(item.message.split())
    click.echo(f"{coloured(item.severity)}: {message}; {fix} {click.style(f'[{item.code}]', dim=True)}", err=err)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell, style=COLOURS.get(cell, "")) for cell in row))
    Console(width=None if sys.stdout.isatty() else 400).print(table)


class Steps(Progress):
    """A line for each step. Downloads get a live bar on a terminal, and a line every few seconds elsewhere."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._bar: rich.progress.Progress | None = None
        self._total = self._done = 0
        self._began = self._printed = 0.0

    def step(self, title: str) -> None:
        self.close()
        click.echo(click.style("==> ", fg="blue", bold=True) + title, err=True)

    def note(self, text: str) -> None:
        with self._lock:
            if self._bar:
                self._bar.console.print(f"    {text}", markup=False, highlight=False)
            else:
                click.echo(f"    {text}", err=True)

    def expect(self, size: int) -> None:
        with self._lock:
            if not self._began:
                self._began = self._printed = time.monotonic()
                self._bar = _start_bar() if sys.stderr.isatty() else None
            self._total += size

    def advance(self, size: int) -> None:
        with self._lock:
            self._done += size
            now = time.monotonic()
            if self._bar:
                self._bar.update(self._bar.task_ids[0], total=self._total, completed=self._done)
            elif size > 0 and self._began and now - self._printed > 5:
                self._printed = now
                left = (now - self._began) * max(self._total - self._done, 0) / max(self._done, 1)
                self.note(f"{human_size(self._done)} of {human_size(self._total)}, about {left:.0f} s left")

    def close(self) -> None:
        with self._lock:
            if self._bar:
                self._bar.stop()
            self._bar = None
            if self._done:
                self.note(f"fetched {human_size(self._done)}")
            self._total, self._done, self._began = 0, 0, 0.0


def _start_bar() -> rich.progress.Progress:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    )
    bar = progress.Progress(
        "   ", *columns, progress.SpinnerColumn("line"), console=Console(stderr=True), transient=True
    )
    bar.add_task("", total=None)
    bar.start()
    return bar


def steps() -> Steps:
    """Closed with the command, so that a bar never outlives an error."""
    progress = Steps()
    click.get_current_context().call_on_close(progress.close)
    return progress
