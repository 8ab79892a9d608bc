"""Sections, needed libraries and search paths of 64-bit ELF and PE files."""

from __future__ import annotations

import os
import struct
from dataclasses import dataclass, field
from typing import IO, Any

from envbuilder.model.errors import InputError

_MAX_ENTRIES = 4096


class DamagedBinary(InputError):
    """A file starts like a binary and its tables do not hold together."""


@dataclass
class Layout:
    sections: list[tuple[str, int, int]] = field(default_factory=list)  # name, offset, size
    needed: list[str] = field(default_factory=list)
    runpath: list[str] = field(default_factory=list)
    is_rpath: bool = False  # the older kind, which comes before LD_LIBRARY_PATH
    soname: str = ""


class Reader:
    """Bounds-checked reads. Not mmap, whose pages would count as our memory."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream
        self.size = stream.seek(0, os.SEEK_END)

    def read(self, offset: int, length: int) -> bytes:
        if not 0 <= offset <= self.size:
            raise DamagedBinary("an offset points outside the file")
        self.stream.seek(offset)
        return self.stream.read(length)

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        data = self.read(offset, struct.calcsize(layout))
        if len(data) < struct.calcsize(layout):
            raise DamagedBinary("the file is cut short")
        return struct.unpack(layout, data)

    def string(self, offset: int, limit: int = 256) -> str:
        return self.read(offset, limit).partition(b"\0")[0].decode(errors="replace")


def is_binary(head: bytes) -> bool:
    return head.startswith((b"\x7fELF\x02\x01", b"MZ"))


def read_layout(reader: Reader) -> Layout:
    head = reader.read(0, 8)
    if not is_binary(head):
        raise DamagedBinary("not a 64-bit ELF or PE file")
    return _pe(reader) if head.startswith(b"MZ") else _elf(reader)


def _elf(reader: Reader) -> Layout:
    table, entry_size, count, names_index = reader.unpack("<Q10xHHH", 0x28)
    headers = [reader.unpack("<II16xQQI", table + index * entry_size) for index in range(count)]
    layout = Layout()
    if names_index >= count:
        return layout
    layout.sections = [
        (reader.string(headers[names_index][2] + name), offset, size)
        for name, kind, offset, size, _ in headers
        if kind == 1  # SHT_PROGBITS
    ]
    dynamic = next((header for header in headers if header[1] == 6 and header[4] < count), None)
    if dynamic:
        strings = headers[dynamic[4]][2]
        for index in range(min(dynamic[3] // 16, _MAX_ENTRIES)):
            tag, value = reader.unpack("<qQ", dynamic[2] + index * 16)
            if tag == 0:
                break
            if tag == 1:
                layout.needed.append(reader.string(strings + value))
            elif tag == 14:
                layout.soname = reader.string(strings + value)
            elif tag in (15, 29):  # RPATH, RUNPATH
                layout.runpath, layout.is_rpath = reader.string(strings + value, 65536).split(":"), tag == 15
    return layout


def _pe(reader: Reader) -> Layout:
    (header,) = reader.unpack("<I", 0x3C)
    signature, count, optional_size, magic = reader.unpack("<4s2xH12xH2xH", header)
    if signature != b"PE\0\0" or count > 96:
        raise DamagedBinary("not a PE file")
    sections = [reader.unpack("<8s4xIII", header + 24 + optional_size + index * 40) for index in range(count)]
    layout = Layout([(name.rstrip(b"\0").decode(errors="replace"), at, size) for name, _, size, at in sections])

    def offset_of(address: int) -> int:
        return next((at + address - start for _, start, size, at in sections if start <= address < start + size), -1)

    (imports,) = reader.unpack("<I", header + 24 + (120 if magic == 0x20B else 104))
    for index in range(_MAX_ENTRIES if imports else 0):
        (name,) = reader.unpack("<12xI", offset_of(imports) + index * 20)
        if not name:
            break
        layout.needed.append(reader.string(offset_of(name)))
    return layout
