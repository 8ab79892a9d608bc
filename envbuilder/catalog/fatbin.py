"""Count the SASS and PTX in the CUDA fat binaries of one section of a file.

A fat binary is a container of entries. Each entry holds some kernels for one architecture, as SASS or as PTX.
"""

from __future__ import annotations

import io
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO, NamedTuple

from envbuilder.catalog.model import GpuCode
from envbuilder.catalog.objects import BinaryReader
from envbuilder.model.documents import Json
from envbuilder.model.versions import Numbers, numbers, show

# A container starts with its magic number, version 1 and header size 16. The length of its body follows.
_CONTAINER_START = b"\x50\xed\x55\xba\x01\x00\x10\x00"
_CONTAINER_HEADER_SIZE = 16
_WINDOW = 4 << 20  # bytes that are searched at a time

_ENTRY_FIELDS = "<H2xIQ8xHHI8xQ"  # those of `_Entry`
_LEAST_ENTRY_HEADER_SIZE = 48
_PLAUSIBLE_ARCHITECTURES = range(10, 1000)
_KIND_PTX = 1
_KIND_SASS = 2
_FLAG_LZ4 = 0x2000
_FLAG_ZSTD = 0x8000
_FLAG_SUFFIX_A = 0x100000
_FLAG_SUFFIX_F = 0x200000

# PTX names its target and its version within this many bytes. To get them, zstd needs a whole block.
_PTX_HEAD = 2048
_PAYLOAD_HEAD = 4096
_ZSTD_PAYLOAD_HEAD = 1 << 18

_LZ4_LENGTH_GOES_ON = 15
_LZ4_SHORTEST_MATCH = 4

# An architecture counts if it has this share of the commonest one's kernels. Less is a vendored library's leftovers.
_LEAST_SHARE = 0.25


@dataclass
class Kernels:
    """The number of entries of each architecture, such as "90a"."""

    sass: Counter[str] = field(default_factory=Counter)
    ptx: Counter[str] = field(default_factory=Counter)
    isa: Numbers = (0, 0)  # the newest version of the PTX language among them

    @property
    def is_empty(self) -> bool:
        return not self.sass and not self.ptx

    def all_code(self) -> GpuCode:
        """Return every architecture, however few its entries."""
        return GpuCode(tuple(self.sass), tuple(self.ptx), self.isa)

    @classmethod
    def from_json(cls, stored: Json) -> Kernels:
        return cls(Counter(stored["sass"]), Counter(stored["ptx"]), numbers(stored["isa"]))

    def to_json(self) -> Json:
        return {"sass": dict(self.sass), "ptx": dict(self.ptx), "isa": show(self.isa)}


def main_code(parts: Iterable[Kernels | None]) -> GpuCode | None:
    """Return the architectures that most kernels of `parts` were compiled for; None if there are no kernels."""
    total = Kernels()
    for part in filter(None, parts):
        total.sass += part.sass
        total.ptx += part.ptx
        total.isa = max(total.isa, part.isa)
    if total.is_empty:
        return None
    least = _LEAST_SHARE * max([*total.sass.values(), *total.ptx.values()])
    sass = _architectures_with(least, total.sass)
    ptx = _architectures_with(least, total.ptx)
    return GpuCode(sass, ptx, total.isa if ptx else ())


def _architectures_with(least: float, counts: Counter[str]) -> tuple[str, ...]:
    common = [architecture for architecture, count in counts.items() if count >= least]
    return tuple(sorted(common, key=numbers))


class _Entry(NamedTuple):
    """The header of one entry."""

    kind: int
    header_size: int
    payload_size: int
    isa_minor: int
    isa_major: int
    architecture_number: int
    flags: int

    @property
    def size(self) -> int:
        return self.header_size + self.payload_size

    @property
    def is_plausible(self) -> bool:
        return self.header_size >= _LEAST_ENTRY_HEADER_SIZE and self.architecture_number in _PLAUSIBLE_ARCHITECTURES

    @property
    def architecture(self) -> str:
        if self.flags & _FLAG_SUFFIX_A:
            return f"{self.architecture_number}a"
        if self.flags & _FLAG_SUFFIX_F:
            return f"{self.architecture_number}f"
        return str(self.architecture_number)


def count_kernels(reader: BinaryReader, start: int, end: int, into: Kernels) -> None:
    """Count the entries of every container between two offsets.

    Containers are searched for, not assumed to follow each other: in .rodata they lie among other data.
    """
    window = b""
    window_start = position = start
    while position + _CONTAINER_HEADER_SIZE <= end:
        if position + len(_CONTAINER_START) > window_start + len(window):
            window_start = position
            window = reader.read(position, min(_WINDOW, end - position))
        index = window.find(_CONTAINER_START, position - window_start)
        if index < 0:
            # The next window overlaps this one, in case a container starts across its edge.
            position = window_start + len(window) - len(_CONTAINER_START) + 1
            continue
        container = window_start + index
        body = container + _CONTAINER_HEADER_SIZE
        if body > end:
            return
        (length,) = reader.unpack("<Q", container + len(_CONTAINER_START))
        is_whole = body + length <= end
        position = _count_entries(reader, body, body + length, into) if is_whole else body


def _count_entries(reader: BinaryReader, position: int, end: int, into: Kernels) -> int:
    """Count the entries of one container, and return the offset after the last sound one."""
    while position + _LEAST_ENTRY_HEADER_SIZE <= end:
        entry = _Entry(*reader.unpack(_ENTRY_FIELDS, position))
        if not entry.is_plausible or position + entry.size > end:
            break
        if entry.kind == _KIND_SASS:
            into.sass[entry.architecture] += 1
        elif entry.kind == _KIND_PTX:
            _count_ptx(entry, _ptx_head(reader, position, entry), into)
        position += entry.size
    return position


def _count_ptx(entry: _Entry, text: bytes, into: Kernels) -> None:
    """Count an entry by what its text says.

    The driver obeys the text, which in some builds is narrower than the header's label.
    """
    target = re.search(rb"\.target\s+sm_(\d{2,3}[af]?)\b", text)
    architecture = target[1].decode() if target else entry.architecture
    version = re.search(rb"\.version\s+(\d{1,2}\.\d{1,2})", text)
    isa = numbers(version[1].decode()) if version else (entry.isa_major, entry.isa_minor)
    into.ptx[architecture] += 1
    into.isa = max(into.isa, isa)


def _ptx_head(reader: BinaryReader, position: int, entry: _Entry) -> bytes:
    """Return the start of the text of the entry at `position`, decompressed."""
    payload_start = position + entry.header_size
    if entry.flags & _FLAG_ZSTD:
        return _zstd_head(reader.read(payload_start, min(entry.payload_size, _ZSTD_PAYLOAD_HEAD)), _PTX_HEAD)
    payload = reader.read(payload_start, min(entry.payload_size, _PAYLOAD_HEAD))
    return lz4_head(payload, _PTX_HEAD) if entry.flags & _FLAG_LZ4 else payload


def _zstd_head(frame: bytes, wanted: int) -> bytes:
    import zstandard

    try:
        return zstandard.ZstdDecompressor().stream_reader(io.BytesIO(frame)).read(wanted)
    except zstandard.ZstdError:
        return b""


def lz4_head(block: bytes, wanted: int) -> bytes:
    """Decode about the first `wanted` bytes of an LZ4 block, which may be cut short.

    Libraries decode only whole blocks. A block is a row of sequences: a token with two lengths, some literal bytes,
    and the distance back to earlier output that is to be repeated.
    """
    stream = io.BytesIO(block)
    output = bytearray()
    while len(output) < wanted and (token := stream.read(1)):
        literal_length, match_length = divmod(ord(token), 16)
        output += stream.read(_lz4_length(literal_length, stream))
        distance = int.from_bytes(stream.read(2), "little")
        if not 0 < distance <= len(output):
            break
        length = min(_lz4_length(match_length, stream) + _LZ4_SHORTEST_MATCH, wanted)
        # A match that is longer than its distance repeats itself.
        pattern = output[-distance:][:length]
        repeats = length // distance + 1
        output += (pattern * repeats)[:length]
    return bytes(output)


def _lz4_length(length: int, stream: IO[bytes]) -> int:
    """Return a token's length, with the further bytes that a long one takes from `stream`."""
    goes_on = length == _LZ4_LENGTH_GOES_ON
    while goes_on and (byte := stream.read(1)):
        length += ord(byte)
        goes_on = byte == b"\xff"
    return length
