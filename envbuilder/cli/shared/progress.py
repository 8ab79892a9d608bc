"""Show the progress of a command on standard error."""

from __future__ import annotations

import sys
import threading
import time
from typing import TYPE_CHECKING

import click

from envbuilder.cli.shared import display
from envbuilder.system.progress import Progress, human_size

if TYPE_CHECKING:
    import rich.progress


_SECONDS_BETWEEN_LINES = 5


class ConsoleProgress(Progress):
    """A line for each step. Downloads get a live bar on a terminal, and a line every few seconds elsewhere."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._bar: rich.progress.Progress | None = None
        self._total = self._done = 0
        self._began = self._printed = 0.0

    def step(self, title: str) -> None:
        self.close()
        arrow = "==> "
        display.say(title, arrow, styled_label=click.style(arrow, fg="blue", bold=True), err=True)

    def note(self, text: str) -> None:
        with self._lock:
            if self._bar:
                self._bar.console.print(f"    {text}", markup=False, highlight=False)
            else:
                display.say(text, label="    ", err=True)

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
            elif size > 0 and self._began and now - self._printed > _SECONDS_BETWEEN_LINES:
                self._printed = now
                left = (now - self._began) * max(self._total - self._done, 0) / max(self._done, 1)
                self.note(f"{human_size(self._done)} of {human_size(self._total)}, about {left:.0f} s left")

    def __enter__(self) -> ConsoleProgress:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the download that is being shown, so that a bar never outlives its step."""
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
