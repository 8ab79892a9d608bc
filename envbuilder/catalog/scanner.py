"""Read the metadata and the GPU code of a wheel, a conda package, a library or an installed environment."""

from __future__ import annotations

import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Iterable
from email.parser import HeaderParser
from pathlib import Path
from typing import IO, NamedTuple

from envbuilder.catalog.archives import Member, archive_errors, members, wheel_members
from envbuilder.catalog.fatbin import Kernels, count_kernels
from envbuilder.catalog.objects import MAGIC_LENGTH, BinaryReader, DamagedBinary, is_binary, read_layout
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError
from envbuilder.model.versions import glibc_floor
from envbuilder.system.files import read_chunks

ANY_BINARY = r"\.(so(\.[\d.]+)?|dll|pyd)$"
NO_FILES = r"(?!)"
_PACKAGE_METADATA = r"^[^/]+\.dist-info/(METADATA|WHEEL)$|^info/index\.json$"
_FATBIN_SECTION = ".nv_fatb"  # a PE file cuts .nv_fatbin to eight letters
_DATA_SECTIONS = (".rodata", ".lrodata", ".data", ".rdata")
_LONGEST_TEXT = 1 << 20
_SPOOL_CHUNK = 1 << 20


class WantedFiles(NamedTuple):
    """The files that a scan reads, as patterns."""

    binaries: str = ANY_BINARY  # for paths
    headers: str = NO_FILES  # for paths
    installed_package: str = NO_FILES  # in a folder: for the name of the .dist-info that is to speak for it


class Binary(NamedTuple):
    """One shared library."""

    path: str
    soname: str
    needed: list[str]
    runpath: list[str]
    fatbin: Kernels | None  # the section that cuobjdump reads
    embedded: Kernels | None  # kernels kept among the file's data

    @classmethod
    def from_json(cls, stored: Json) -> Binary:
        return cls(
            path=stored["path"],
            soname=stored["soname"],
            needed=stored["needed"],
            runpath=stored["runpath"],
            fatbin=Kernels.from_json(stored["fatbin"]) if stored["fatbin"] else None,
            embedded=Kernels.from_json(stored["embedded"]) if stored["embedded"] else None,
        )

    def to_json(self) -> Json:
        return {
            "path": self.path,
            "soname": self.soname,
            "needed": self.needed,
            "runpath": self.runpath,
            "fatbin": self.fatbin.to_json() if self.fatbin else None,
            "embedded": self.embedded.to_json() if self.embedded else None,
        }


class Scan(NamedTuple):
    """What was read from one package or folder. What it does not say is empty."""

    file: str
    sha256: str = ""
    name: str = ""
    version: str = ""
    tags: tuple[str, ...] = ()
    glibc: str = ""
    requires: tuple[str, ...] = ()
    binaries: tuple[Binary, ...] = ()
    headers: tuple[str, ...] = ()  # their texts, which are not stored
    # Whoever knows the kind of package works these out from the binaries and the headers.
    cuda: str = ""
    cudnn: str = ""
    loads: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, stored: Json) -> Scan:
        return cls(
            file=stored["file"],
            sha256=stored["sha256"] or "",
            name=stored["name"] or "",
            version=stored["version"] or "",
            tags=tuple(stored["tags"]),
            glibc=stored["glibc"] or "",
            requires=tuple(stored["requires"]),
            binaries=tuple(Binary.from_json(binary) for binary in stored["binaries"]),
            cuda=stored["cuda"] or "",
            cudnn=stored["cudnn"] or "",
            loads=tuple(stored["loads"]),
        )

    def to_json(self) -> Json:
        return {
            "file": self.file,
            "sha256": self.sha256 or None,
            "name": self.name or None,
            "version": self.version or None,
            "tags": list(self.tags),
            "glibc": self.glibc or None,
            "requires": list(self.requires),
            "cuda": self.cuda or None,
            "cudnn": self.cudnn or None,
            "loads": list(self.loads),
            "binaries": [binary.to_json() for binary in self.binaries],
        }


def scan(path: Path, wanted: WantedFiles | None = None, scratch: Path | None = None) -> Scan:
    """Read a package, a library or a folder; by default its metadata and all its binaries.

    One member of an archive at a time is spooled to the folder `scratch`, so memory stays small.
    """
    wanted = wanted or WantedFiles()
    installed_metadata = rf"(^|/)({wanted.installed_package})-[^/]+\.dist-info/(METADATA|WHEEL)$"
    metadata = installed_metadata if path.is_dir() else _PACKAGE_METADATA
    with archive_errors(path):
        result = Scan(path.name, sha256=_sha256(path) if path.is_file() else "")
        found = members(path, f"{wanted.binaries}|{wanted.headers}|{metadata}")
        return _read_members(result, found, metadata, wanted.headers, path, scratch)


def scan_description(wheel: IO[bytes], name: str, headers: str = NO_FILES) -> Scan:
    """Read only the metadata of the wheel called `name`, and the texts whose paths `headers` finds."""
    with archive_errors(Path(name)):
        found = wheel_members(wheel, f"{headers}|{_PACKAGE_METADATA}")
        return _read_members(Scan(name), found, _PACKAGE_METADATA, headers, Path(name), None)


def _read_members(
    result: Scan, found: Iterable[Member], metadata: str, headers: str, path: Path, scratch: Path | None
) -> Scan:
    """Return `result` with what the members of the package at `path` hold."""
    binaries = []
    texts = []
    for member in found:
        if re.search(metadata, member.name):
            result = _with_metadata(result, member)
        elif re.search(headers, member.name):
            texts.append(_text_of(member))
        elif binary := _scan_member(member, path.name, scratch):
            binaries.append(binary)
        elif member.name == path.name:
            raise InputError("not a wheel, a conda package, a folder or a 64-bit library", where=str(path))
    # The file's name counts too: some wheels were renamed to a manylinux tag after they were built.
    glibc = glibc_floor(" ".join([result.file, *result.tags, *result.requires]))
    return result._replace(glibc=glibc or "", binaries=tuple(binaries), headers=tuple(texts))


def scan_binary(stream: IO[bytes], path: str = "") -> Binary:
    """Read one ELF or PE file, which the result will call `path`."""
    reader = BinaryReader(stream)
    layout = read_layout(reader)
    fatbin = Kernels()
    embedded = Kernels()
    searched_to = 0  # the sections of a damaged file may overlap, and no byte is to be searched twice
    for section in sorted(layout.sections, key=lambda section: section.offset):
        if section.name.startswith(_FATBIN_SECTION):
            kernels = fatbin
        elif section.name in _DATA_SECTIONS:
            kernels = embedded
        else:
            continue
        start = max(section.offset, searched_to)
        end = min(section.offset + section.size, reader.size)
        searched_to = max(searched_to, end)
        count_kernels(reader, start, searched_to, kernels)
    return Binary(
        path=path,
        soname=layout.soname,
        needed=layout.needed,
        runpath=layout.runpath,
        fatbin=None if fatbin.is_empty else fatbin,
        embedded=None if embedded.is_empty else embedded,
    )


def _scan_member(member: Member, package_file: str, scratch: Path | None) -> Binary | None:
    """Read a member of the package named `package_file`; None if it is no binary."""
    head = member.stream.read(MAGIC_LENGTH)
    if not is_binary(head):
        return None
    try:
        if member.is_on_disk:
            return scan_binary(member.stream, member.name)
        with tempfile.TemporaryFile(dir=scratch) as spool:
            spool.write(head)
            shutil.copyfileobj(member.stream, spool, _SPOOL_CHUNK)
            return scan_binary(spool, member.name)
    except DamagedBinary as error:
        where = package_file if member.name == package_file else f"{package_file}: {member.name}"
        raise DamagedBinary(str(error), where=where) from None


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    for chunk in read_chunks(path):
        digest.update(chunk)
    return digest.hexdigest()


def _text_of(member: Member) -> str:
    return member.stream.read(_LONGEST_TEXT).decode(errors="replace")


def _with_metadata(result: Scan, member: Member) -> Scan:
    """Return `result` with what a wheel's METADATA or WHEEL file says, or a conda package's index.json."""
    text = _text_of(member)
    if member.name.endswith("METADATA"):
        fields = HeaderParser().parsestr(text)
        requires = tuple(str(line) for line in fields.get_all("Requires-Dist", []))
        return result._replace(name=fields.get("Name", ""), version=fields.get("Version", ""), requires=requires)
    if member.name.endswith("WHEEL"):
        return result._replace(tags=tuple(re.findall(r"^Tag: *(\S+)", text, re.MULTILINE)))
    index = json.loads(text)
    if not isinstance(index, dict) or not isinstance(index.get("depends", []), list):
        raise ValueError("info/index.json is not a package description")
    return result._replace(
        name=str(index.get("name")),
        version=str(index.get("version")),
        tags=(f"{index.get('build')}-{index.get('subdir')}",),
        requires=tuple(str(spec) for spec in index.get("depends", [])),
    )
