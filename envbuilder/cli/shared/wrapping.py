"""Break messages between words, to fit the terminal that they are shown on."""

import os
import re
from typing import IO

_NARROWEST = 40
# A command stays on one line where it fits, so that it can be copied: one in backticks, or one that ends its line.
_COMMAND = r"\S*`[^`]+`\S*|(?:(?<=: )|^)(?:envbuilder|pip|conda|export|sudo) [^;,`]+$"


def terminal_width(stream: IO[str]) -> int | None:
    """Return the columns to wrap at: COLUMNS, or the terminal's. None for a pipe or a file, which get whole lines."""
    given = os.environ.get("COLUMNS", "")
    try:
        columns = int(given) if given.isdecimal() else os.get_terminal_size(stream.fileno()).columns
    except (OSError, ValueError):
        return None
    return max(columns, _NARROWEST) if columns else None


def wrap(text: str, width: int | None) -> list[str]:
    """Return the lines of `text`, each broken between words to fit `width`.

    A word that is too long, such as a path, is never split. An indented line is code, and is left as it is.
    """
    lines = []
    for line in text.split("\n"):
        if width is None or len(line) <= width or line.startswith(" "):
            lines.append(line)
        else:
            lines += _fill(_pieces(line, width), width)
    return lines


def _pieces(line: str, width: int) -> list[str]:
    """Split a line into the pieces that must each stay whole."""
    pieces: list[str] = []
    for piece in re.findall(rf"{_COMMAND}|\S+", line):
        pieces += [piece] if len(piece) <= width else piece.split()
    return pieces


def _fill(pieces: list[str], width: int) -> list[str]:
    lines = pieces[:1]
    for piece in pieces[1:]:
        if len(lines[-1]) + 1 + len(piece) <= width:
            lines[-1] += f" {piece}"
        else:
            lines.append(piece)
    return lines
