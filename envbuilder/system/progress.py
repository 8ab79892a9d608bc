"""How long work tells its caller what it is doing."""


class Progress:
    """A listener to long work.

    It is silent by default; override what you want to show. Methods may be called from any thread.
    """

    def step(self, title: str) -> None:
        """Show that a new step begins, and the previous one is over."""

    def note(self, text: str) -> None:
        """Show something that is worth a line of its own."""

    def expect(self, size: int) -> None:
        """Count `size` more bytes as still to be downloaded."""

    def advance(self, size: int) -> None:
        """Count `size` bytes as arrived."""


SILENT = Progress()


def human_size(size: float) -> str:
    """Return a number of bytes as people read it, such as "12 MB"."""
    for unit in ("bytes", "kB", "MB"):
        if size < 1000:
            return f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"
