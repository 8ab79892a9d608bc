"""Text that went through terminals, notebooks, mail and forums, made fit for matching."""

from __future__ import annotations

import bisect
import html
import itertools
import re

_COLOUR = r"(?:\x1b|\\x1b|\\033|\\u001b|\^\[|[\u241b\u2190\ufffd])\[[0-9;?]{0,30}[A-Za-z]"
_PLAIN = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u2032`", "'")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\u2010\u2011\u2013\u2014\u2212", "-")
    | dict.fromkeys("\ufeff\u200b", "")
    | {"\xa0": " ", "\u3000": " ", "\u2026": "...", "\uff1a": ":", "\uff0c": ",", "\uff08": "(", "\uff09": ")"}
)
# Quoting, notebook prompts, Jupyter's and Ray's log prefixes, and the rank that srun or mpirun puts first.
_PREFIX = (
    r"(?m)^(?:[ \t]{0,8}(?:>|(?:In|Out) ?\[[\d *]{0,6}\]:|\.{3,4}:|\[(?:stderr|stdout|\d+,\d+)\](?:<\w+>)?:?"
    r"|\[[IWE] [\d:. -]{8,26} \w+\]|\(\w{0,40} ?pid=\d+[^)\n]{0,40}\)|\d{1,4}:(?= ))){1,12} ?"
)
_TIMESTAMP = r"^\s*\d{4}-\d\d-\d\d[ T][\d:.]{8,18}Z?:?"


def without_colour(text: str) -> str:
    return re.sub(_COLOUR, "", text) if "[" in text else text


def tidy(text: str) -> str:
    text = without_colour(text).replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    text = re.sub(r"&(?:gt|lt|amp|quot|nbsp|#\d{2,5});", lambda entity: html.unescape(entity[0]), text)
    text = text.replace("**", "").replace("\\_", "_")
    return re.sub(_PREFIX, "", text if text.isascii() and "`" not in text else text.translate(_PLAIN))


def squash(text: str) -> str:
    """Lower case and without white space, so that a message matches wherever it was wrapped."""
    return "".join(text.split()).encode("ascii", "replace").decode().lower()


class Pasted:
    """`lines` are for tables; `flat` is the squashed whole, for messages."""

    def __init__(self, text: str) -> None:
        self.text = tidy(text)
        self.lines = self.text.split("\n")
        # A time stamp would run into a version at the end of the line before.
        self._bodies = [re.sub(_TIMESTAMP, "", line) for line in self.lines]
        pieces = [squash(body) for body in self._bodies]
        self._starts = [0, *itertools.accumulate(map(len, pieces))]
        self.flat = "".join(pieces)

    def _place(self, position: int) -> tuple[int, int]:
        """The line and column of a position in `flat`."""
        row = min(bisect.bisect_right(self._starts, position), len(self.lines)) - 1
        left = position - self._starts[row]
        for word in re.finditer(r"\S+", self._bodies[row]):
            if left < len(word[0]):
                return row, word.start() + left
            left -= len(word[0])
        return row, len(self._bodies[row])

    def original(self, start: int, end: int) -> str:
        """What `flat[start:end]` was before squashing."""
        (first, column), (last, end_column) = self._place(start), self._place(end - 1)
        rows = [*self._bodies[first:last], self._bodies[last][: end_column + 1]]
        return " ".join(" ".join(rows)[column:].split())

    def quote(self, start: int, end: int) -> str:
        """The lines around a match in `flat`, cut to a readable length."""
        (first, column), (last, _) = self._place(start), self._place(end - 1)
        text, begin = " ".join(self._bodies[first : last + 1]), max(0, column - 120)
        # Whole words only: half of an address or a token would get past the patterns that hide them.
        words = text[begin : begin + 360].split()
        words[:1] = ["..."] if begin and len(words) > 1 else words[:1]
        words[-1:] = ["..."] if len(text) > begin + 360 and len(words) > 2 else words[-1:]
        return " ".join(words)
