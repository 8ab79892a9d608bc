"""Read the sections, needed libraries and search paths of 64-bit ELF and PE files."""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

from envbuilder.model.errors import InputError

MAGIC_LENGTH = 8  # enough of a file's start for `is_binary`
_ELF_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_PE_MAGIC = b"MZ"
# A damaged table need not end, so no more entries than this are read.
_MAX_ENTRIES = 4096

# The names in capitals are those of the two formats' specifications.
_E_SHOFF = 0x28
_SHT_PROGBITS = 1
_SHT_DYNAMIC = 6
_DT_NULL = 0
_DT_NEEDED = 1
_DT_SONAME = 14
_DT_RPATH = 15
_DT_RUNPATH = 29
_DYNAMIC_ENTRY_SIZE = 16
_LONGEST_RUNPATH = 65536

_E_LFANEW = 0x3C
_PE_HEADER_SIZE = 24  # the optional header follows it
_PE_SECTION_SIZE = 40
_PE_IMPORT_SIZE = 20
_PE_MAX_SECTIONS = 96
_PE32_PLUS = 0x20B
# Where the optional header keeps the address of the import table.
_IMPORTS_IN_PE32 = 104
_IMPORTS_IN_PE32_PLUS = 120


class DamagedBinary(InputError):
    """A file starts like a binary and its tables do not hold together."""


class Section(NamedTuple):
    name: str
    offset: int
    size: int


@dataclass
class BinaryLayout:
    """What a binary's tables say."""

    sections: list[Section] = field(default_factory=list)
    needed: list[str] = field(default_factory=list)
    runpath: list[str] = field(default_factory=list)
    is_rpath: bool = False  # the older kind, which comes before LD_LIBRARY_PATH
    soname: str = ""


class BinaryReader:
    """A file that is read at checked offsets. Not mmap, whose pages would count as our memory."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream
        self.size = stream.seek(0, os.SEEK_END)

    def read(self, offset: int, length: int) -> bytes:
        if not 0 <= offset <= self.size:
            raise DamagedBinary("an offset points outside the file")
        self.stream.seek(offset)
        return self.stream.read(length)

    def unpack(self, fields: str, offset: int) -> tuple[Any, ...]:
        """Return the values at `offset`. `fields` is a format of the struct module."""
        length = struct.calcsize(fields)
        data = self.read(offset, length)
        if len(data) < length:
            raise DamagedBinary("the file is cut short")
        return struct.unpack(fields, data)

    def string(self, offset: int, limit: int = 256) -> str:
        """Return the text from `offset` up to a zero byte."""
        text, _, _ = self.read(offset, limit).partition(b"\0")
        return text.decode(errors="replace")


def is_binary(head: bytes) -> bool:
    """Return whether a file that starts with these bytes is a 64-bit ELF file or a PE file."""
    return head.startswith((_ELF_MAGIC, _PE_MAGIC))


def read_layout(reader: BinaryReader) -> BinaryLayout:
    """Read the tables of an ELF or a PE file."""
    head = reader.read(0, MAGIC_LENGTH)
    if not is_binary(head):
        raise DamagedBinary("not a 64-bit ELF or PE file")
    return _read_pe(reader) if head.startswith(_PE_MAGIC) else _read_elf(reader)


class _ElfSection(NamedTuple):
    name_offset: int  # within the section of names
    kind: int
    offset: int
    size: int
    link: int  # for the dynamic section, the index of the section with its strings


def _read_elf(reader: BinaryReader) -> BinaryLayout:
    table, entry_size, count, names_index = reader.unpack("<Q10xHHH", _E_SHOFF)
    sections = [_ElfSection(*reader.unpack("<II16xQQI", table + index * entry_size)) for index in range(count)]
    layout = BinaryLayout()
    if names_index >= count:
        return layout
    names = sections[names_index]
    for section in sections:
        if section.kind == _SHT_PROGBITS:
            name = reader.string(names.offset + section.name_offset)
            layout.sections.append(Section(name, section.offset, section.size))
    dynamic = next((section for section in sections if section.kind == _SHT_DYNAMIC and section.link < count), None)
    if dynamic:
        _read_dynamic_section(reader, dynamic, sections[dynamic.link], layout)
    return layout


def _read_dynamic_section(reader: BinaryReader, dynamic: _ElfSection, strings: _ElfSection, into: BinaryLayout) -> None:
    for index in range(min(dynamic.size // _DYNAMIC_ENTRY_SIZE, _MAX_ENTRIES)):
        tag, value = reader.unpack("<qQ", dynamic.offset + index * _DYNAMIC_ENTRY_SIZE)
        if tag == _DT_NULL:
            break
        if tag == _DT_NEEDED:
            into.needed.append(reader.string(strings.offset + value))
        elif tag == _DT_SONAME:
            into.soname = reader.string(strings.offset + value)
        elif tag in (_DT_RPATH, _DT_RUNPATH):
            into.runpath = reader.string(strings.offset + value, _LONGEST_RUNPATH).split(":")
            into.is_rpath = tag == _DT_RPATH


class _PeSection(NamedTuple):
    name: bytes
    address: int  # in memory, once loaded
    size: int
    offset: int  # in the file


def _read_pe(reader: BinaryReader) -> BinaryLayout:
    (header,) = reader.unpack("<I", _E_LFANEW)
    signature, count, optional_size, magic = reader.unpack("<4s2xH12xH2xH", header)
    if signature != b"PE\0\0" or count > _PE_MAX_SECTIONS:
        raise DamagedBinary("not a PE file")
    optional_header = header + _PE_HEADER_SIZE
    table = optional_header + optional_size
    sections = [_PeSection(*reader.unpack("<8s4xIII", table + index * _PE_SECTION_SIZE)) for index in range(count)]

    layout = BinaryLayout()
    for section in sections:
        name = section.name.rstrip(b"\0").decode(errors="replace")
        layout.sections.append(Section(name, section.offset, section.size))
    imports_field = _IMPORTS_IN_PE32_PLUS if magic == _PE32_PLUS else _IMPORTS_IN_PE32
    (imports_address,) = reader.unpack("<I", optional_header + imports_field)
    if imports_address:
        layout.needed = list(_imported_dlls(reader, sections, imports_address))
    return layout


def _imported_dlls(reader: BinaryReader, sections: list[_PeSection], address: int) -> Iterator[str]:
    table = _offset_in_file(sections, address)
    for index in range(_MAX_ENTRIES):
        (name_address,) = reader.unpack("<12xI", table + index * _PE_IMPORT_SIZE)
        if not name_address:
            return
        yield reader.string(_offset_in_file(sections, name_address))


def _offset_in_file(sections: list[_PeSection], address: int) -> int:
    for section in sections:
        if section.address <= address < section.address + section.size:
            return section.offset + address - section.address
    raise DamagedBinary("an offset points outside the file")
