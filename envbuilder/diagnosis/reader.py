"""Cut a log of any size down to the parts that matter, in one pass and in bounded memory."""

from __future__ import annotations

import codecs
import contextlib
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from envbuilder.diagnosis.signatures import pieces, signatures
from envbuilder.model.errors import InputError
from envbuilder.system.pasted import squash, without_colour
from envbuilder.system.textio import name_of, recognise

_BLOCK = 1 << 19
_HOLE = b"\0" * 4  # no encoding has so many in a row, and taking them out keeps UTF-16 aligned
_AROUND = 3000
_MAX_SHAPES = 20_000
# Besides the signatures: lines that carry facts, missing libraries, and signs of success or failure.
_OTHER_ANCHORS = (
    *("computecapability", "driverversion", "loadedcudnnversion", "successfullyopened", "successfullyinstalled"),
    *("couldnotloaddynamic", "couldnotloadlibrary", "couldnotlocate", "cannotopensharedobject", "couldnotfind"),
    *(
        "createddevice",
        "traceback(mostrecent",
        "segmentationfault",
        "communicatewiththenvidia",
        "failedtoinitializenvml",
    ),
)
_NO_DIGITS = b"0123456789=>."


def _blocks(stream: IO[bytes], where: str) -> Iterator[str]:
    """The log's text, a block at a time, without the holes that a crashed job leaves on a network disk."""
    blocks = filter(None, (data.replace(_HOLE, b"") for data in iter(lambda: stream.read(_BLOCK), b"")))
    first = next(blocks, b"")
    decoder = codecs.getincrementaldecoder(recognise(first, where).encoding)(errors="replace")
    return map(decoder.decode, itertools.chain([first], blocks))


def condense(stream: IO[bytes], where: str) -> str:
    """The first and last blocks whole, and from those between, the text around each anchor's first appearance."""
    phrases = [phrase for signature in signatures() for phrase in (*signature.phrases, *signature.unless)]
    wanted = {anchor: set(anchor) for anchor in (*(max(pieces(p), key=len) for p in phrases), *_OTHER_ANCHORS)}
    blocks = _blocks(stream, where)
    head, last, before, excerpts = next(blocks, ""), "", "", list[str]()
    shapes: set[int] = set()
    for block in blocks:
        if last:
            text = (before or head)[-_AROUND:] + last + block[:_AROUND]
            excerpts += _excerpts(text, wanted) if _has_new_lines(text, shapes) else []
        before, last = last, block
    return "\n".join([head, *excerpts, before[-_AROUND:] + last]) if before else head + last


def _has_new_lines(text: str, shapes: set[int]) -> bool:
    """A training log is the same few lines with other numbers, and those need no second look."""
    lines = text.encode(errors="replace").translate(None, _NO_DIGITS).splitlines()
    whole = lines[1:-1] if len(lines) > 2 and max(len(lines[0]), len(lines[-1])) < _AROUND else lines
    new = set(map(hash, whole)) - shapes
    if len(shapes) < _MAX_SHAPES:
        shapes |= new
    return bool(new)


def _excerpts(text: str, wanted: dict[str, set[str]]) -> list[str]:
    """Anchors that are found leave `wanted`, which bounds what is kept."""
    text = without_colour(text)
    flat = squash(text)
    letters = {letter for letter in map(chr, range(33, 127)) if letter in flat}
    present = [anchor for anchor, needs in wanted.items() if needs <= letters and anchor in flat]
    for anchor in present:
        del wanted[anchor]
    found = []
    for start in range(0, len(text) if present else 0, _AROUND):
        window = squash(text[start : start + 2 * _AROUND])
        if hits := [anchor for anchor in present if anchor in window]:
            found.append(text[max(0, start - _AROUND) : start + 3 * _AROUND])
            present = [anchor for anchor in present if anchor not in hits]
    return found


def read_log(path: Path) -> str:
    """`-` is standard input."""
    where = name_of(path)
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as stream:
            text = condense(stream, where)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", where=where) from None
    if not text.strip():
        raise InputError("is empty", where=where, hint="TensorFlow logs to standard error: add 2>&1 before the pipe")
    return text
