"""Read the text of the files that people save, in whatever encoding, up to a stated size."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import IO, TYPE_CHECKING

from envbuilder.model.errors import EncodingError, InputError, TooLargeError
from envbuilder.system.parsing import locate as locate
from envbuilder.system.parsing import package_toml as package_toml
from envbuilder.system.parsing import parse_json as parse_json
from envbuilder.system.parsing import parse_toml as parse_toml
from envbuilder.system.parsing import parse_yaml as parse_yaml
from envbuilder.system.parsing import refuse_conflicts as refuse_conflicts

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

_MIB = 2**20
MAX_BYTES = 32 * _MIB


def recognise(data: bytes, where: str) -> CharsetMatch:
    """Return the text in `data`, with its encoding."""
    from charset_normalizer import from_bytes

    match = from_bytes(data, preemptive_behaviour=False).best()
    if match is None:
        raise EncodingError("this is a binary file, not text", where=where, hint="give a plain text file")
    return match


def plain(text: str) -> str:
    """Return `text` with plain line ends and spaces."""
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")


def decode(data: bytes, where: str) -> str:
    """Return the plain text in `data`."""
    return plain(str(recognise(data, where)))


def decode_project_file(data: bytes, where: str) -> str:
    """Return the plain text of a manifest or a lock, which envbuilder also writes.

    These are UTF-8 and are decoded strictly, since a guess would change their checksums. One that was saved in
    another encoding is read like any other text, and `UserFile` does not write it back.
    """
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return plain(data.decode("utf-8-sig"))
    return decode(data, where)


def _is_standard_input(path: Path) -> bool:
    return str(path) == "-"


def name_of(path: Path) -> str:
    """Return what to call a file in a message."""
    return "standard input" if _is_standard_input(path) else str(path)


def read_bytes(path: Path) -> bytes:
    """Read a file's bytes, within the limit. `-` is standard input."""
    where = name_of(path)
    try:
        if _is_standard_input(path):
            return read_limited(sys.stdin.buffer, where)
        with path.open("rb") as stream:
            return read_limited(stream, where)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", where=where) from None


def read_limited(stream: IO[bytes], where: str) -> bytes:
    """Read a stream to its end, or refuse it if that lies past the limit."""
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise TooLargeError(f"larger than the limit of {MAX_BYTES // _MIB} MiB", where=where)
    return data


def read_text(path: Path) -> str:
    """Read the plain text of a file in any encoding."""
    return decode(read_bytes(path), name_of(path))


def read_project_file(path: Path) -> str:
    """Read the plain text of a manifest or a lock."""
    return decode_project_file(read_bytes(path), name_of(path))
