"""Count the SASS and PTX in the CUDA fat binaries of one section of a file."""

from __future__ import annotations

import io
import re
from collections import Counter
from dataclasses import dataclass, field

from envbuilder.catalog.objects import Reader

# Magic number, version 1, header size 16.
_SIGNATURE = b"\x50\xed\x55\xba\x01\x00\x10\x00"
_WINDOW = 4 << 20
_PTX, _SASS = 1, 2
_LZ4, _ZSTD, _SUFFIX_A, _SUFFIX_F = 0x2000, 0x8000, 0x100000, 0x200000
_PTX_HEAD = 2048


@dataclass
class Kernels:
    """How many entries there are of each architecture, such as "90a"."""

    sass: Counter[str] = field(default_factory=Counter)
    ptx: Counter[str] = field(default_factory=Counter)
    isa: tuple[int, int] = (0, 0)


def count_kernels(reader: Reader, start: int, end: int, into: Kernels) -> None:
    """Containers are searched for, not assumed to follow each other: in .rodata they lie among other data."""
    window, window_start, position = b"", start, start
    while position + 16 <= end:
        if position + len(_SIGNATURE) > window_start + len(window):
            window, window_start = reader.read(position, min(_WINDOW, end - position)), position
        found = window.find(_SIGNATURE, position - window_start)
        if found < 0:
            position = window_start + len(window) - len(_SIGNATURE) + 1
            continue
        body = window_start + found + 16
        if body > end:
            return
        (length,) = reader.unpack("<Q", body - 8)
        position = _count_entries(reader, body, body + length, into) if body + length <= end else body


def _count_entries(reader: Reader, position: int, end: int, into: Kernels) -> int:
    while position + 48 <= end:
        kind, header, size, minor, major, number, flags = reader.unpack("<H2xIQ8xHHI8xQ", position)
        if header < 48 or position + header + size > end or not 10 <= number < 1000:
            break
        architecture = f"{number}{'a' if flags & _SUFFIX_A else 'f' if flags & _SUFFIX_F else ''}"
        if kind == _SASS:
            into.sass[architecture] += 1
        elif kind == _PTX:
            # The driver obeys the text, which in some TensorFlow releases is narrower than the header's label.
            text = _ptx_head(reader.read(position + header, min(size, 1 << 18 if flags & _ZSTD else 4096)), flags)
            target = re.search(rb"\.target\s+sm_(\d{2,3}[af]?)\b", text)
            version = re.search(rb"\.version\s+(\d{1,2})\.(\d{1,2})", text)
            into.ptx[target[1].decode() if target else architecture] += 1
            into.isa = max(into.isa, (int(version[1]), int(version[2])) if version else (major, minor))
        position += header + size
    return position


def _ptx_head(payload: bytes, flags: int) -> bytes:
    if flags & _ZSTD:
        import zstandard

        try:
            return zstandard.ZstdDecompressor().stream_reader(io.BytesIO(payload)).read(_PTX_HEAD)
        except zstandard.ZstdError:
            return b""
    return lz4_head(payload, _PTX_HEAD) if flags & _LZ4 else payload


def lz4_head(block: bytes, wanted: int) -> bytes:
    """About the first `wanted` bytes of an LZ4 block, which may be cut short. Libraries decode only whole blocks."""
    stream, output = io.BytesIO(block), bytearray()

    def extended(length: int) -> int:
        more = length == 15
        while more and (byte := stream.read(1)):
            length, more = length + byte[0], byte[0] == 255
        return length

    while len(output) < wanted and (token := stream.read(1)):
        output += stream.read(extended(token[0] >> 4))
        distance = int.from_bytes(stream.read(2), "little")
        if not 0 < distance <= len(output):
            break
        length = min(extended(token[0] & 15) + 4, wanted)
        output += (output[-distance:][:length] * (length // distance + 1))[:length]
    return bytes(output)
