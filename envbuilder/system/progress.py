"""How long work tells its caller what it is doing."""

from __future__ import annotations


class Progress:
    """Silent by default; override what you want to show. Methods may be called from any thread."""

    def step(self, title: str) -> None:
        """A new step begins, and the previous one is over."""

    def note(self, text: str) -> None:
        """Something worth a line of its own."""

    def expect(self, size: int) -> None:
        """`size` more bytes are to be downloaded."""

    def advance(self, size: int) -> None:
        """`size` bytes arrived."""


SILENT = Progress()


def human_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if size < 1000:
            return f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"
