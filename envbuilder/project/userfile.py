"""Edit a file of the user's: write only what changed, and only if the file is still what was read."""

from __future__ import annotations

import codecs
import re
from pathlib import Path
from typing import NamedTuple

from envbuilder.model.errors import EncodingError, FileChangedError
from envbuilder.system import files
from envbuilder.system.textio import decode_project_file, plain, read_bytes

_BOM = "\ufeff"
_LINE_END = r"\r\n|\r|\n"
# The pieces in which an edit is compared, from the coarse to the fine. Each is the same piece once made plain.
_LINE = rf"[^\r\n]*(?:{_LINE_END})|[^\r\n]+"
_CHARACTER = r"(?s)\r\n|."


class UserFile(NamedTuple):
    """A file as it was read."""

    path: Path
    data: bytes | None = None  # None if it did not exist

    @classmethod
    def read(cls, path: Path) -> UserFile:
        """Read the file at `path`, which need not exist."""
        return cls(path, read_bytes(path) if path.exists() else None)

    @property
    def text(self) -> str:
        """Its text with plain line ends and spaces, which is what edits are made to."""
        return decode_project_file(self.data or b"", str(self.path))

    def require_editable(self) -> None:
        """Refuse a file that could only be written back from a guess at its encoding."""
        self._exact_text()

    def has_changed(self) -> bool:
        """Return whether the file on disk is no longer what was read."""
        return UserFile.read(self.path) != self

    def require_unchanged(self) -> None:
        """Raise if the file was saved since it was read."""
        if self.has_changed():
            problem = "was saved while this command ran, so envbuilder's change to it was not written"
            raise FileChangedError(problem, where=str(self.path), hint="your edit is safe; run the command again")

    def save_text(self, text: str) -> None:
        """Make the file's plain text `text`. Every character outside the change keeps its bytes."""
        exact = self._exact_text()
        before = exact.removeprefix(_BOM)
        first_line_end = re.search(_LINE_END, before)
        line_end = first_line_end[0] if first_line_end else "\n"
        after = _spliced(before, text, line_end, [_LINE, _CHARACTER])
        if exact.startswith(_BOM):
            after = _BOM + after
        self.save_bytes(after.encode(self._encoding))

    def save_bytes(self, data: bytes) -> None:
        """Replace the file in one step, unless it was saved since it was read."""
        files.write_atomically(self.path, data, last_check=self.require_unchanged)

    @property
    def _encoding(self) -> str:
        """UTF-8, or the UTF-16 that Windows PowerShell writes and declares."""
        return "utf-16-le" if (self.data or b"").startswith(codecs.BOM_UTF16_LE) else "utf-8"

    def _exact_text(self) -> str:
        """Return the text with its own line ends and byte-order mark, or raise if that would take a guess."""
        data = self.data or b""
        hint = "save it as UTF-8, and run this again"
        try:
            text = data.decode(self._encoding)
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise EncodingError("not UTF-8, so it is not edited", where=f"{self.path}:{line}", hint=hint) from None
        if "\0" in text:
            raise EncodingError("not UTF-8, so it is not edited", where=str(self.path), hint=hint)
        return text


def _spliced(exact: str, wanted: str, line_end: str, piece_patterns: list[str]) -> str:
    """Return the text whose plain form is `wanted`, taken from `exact` wherever the two agree."""
    import difflib

    has_nothing_to_preserve = plain(exact).replace("\n", line_end) == exact  # comparing takes quadratic time
    if not piece_patterns or has_nothing_to_preserve:
        return wanted.replace("\n", line_end)
    pattern, *finer_patterns = piece_patterns
    old_pieces = re.findall(pattern, exact)
    new_pieces = re.findall(pattern, wanted)
    plain_pieces = [plain(piece) for piece in old_pieces]
    # Where the text repeats itself, difflib may pair the wrong pieces. So it sees only what lies between equal ends.
    head = _count_equal(plain_pieces, new_pieces)
    tail = _count_equal(plain_pieces[head:][::-1], new_pieces[head:][::-1])
    old_stop = len(old_pieces) - tail
    new_stop = len(new_pieces) - tail
    matcher = difflib.SequenceMatcher(None, plain_pieces[head:old_stop], new_pieces[head:new_stop], autojunk=False)
    parts = old_pieces[:head]
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        old = "".join(old_pieces[head + old_start : head + old_end])
        new = "".join(new_pieces[head + new_start : head + new_end])
        parts.append(old if operation == "equal" else _spliced(old, new, line_end, finer_patterns))
    return "".join(parts + old_pieces[old_stop:])


def _count_equal(first: list[str], second: list[str]) -> int:
    """Return how many pieces two lists start with in common."""
    count = 0
    for one, other in zip(first, second, strict=False):
        if one != other:
            break
        count += 1
    return count
