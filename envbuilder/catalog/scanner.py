"""What a wheel, a conda package, a library or an installed environment holds for the GPU."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.parser import HeaderParser
from pathlib import Path
from typing import IO, Any

from envbuilder.catalog.fatbin import Kernels, count_kernels
from envbuilder.catalog.objects import DamagedBinary, Reader, is_binary, read_layout
from envbuilder.cuda.names import version_in_suffix
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError
from envbuilder.model.versions import glibc_floor
from envbuilder.system.files import read_chunks

ANY_BINARY = r"\.(so(\.[\d.]+)?|dll|pyd)$"
_HEADERS = r"tensorflow.*/(cuda_config|cudnn|cudnn_version)\.h$"
_OF_PACKAGE = r"^[^/]+\.dist-info/(METADATA|WHEEL)$|^info/index\.json$"
_OF_ENVIRONMENT = r"(^|/)(tensorflow(_gpu|_cpu)?|tf_nightly)-[^/]+\.dist-info/(METADATA|WHEEL)$"
_CUDA_LIBRARY = r"(lib)?(cu(da|dart|blas|blasLt|dnn\w*|fft|rand|solver|sparse|pti)|nvcuda|nccl|nvrtc|nvJitLink)(\.|64_)"
_DATA_SECTIONS = (".rodata", ".lrodata", ".data", ".rdata")
_MAX_MEMBER = 8 << 30


@dataclass
class Scan:
    file: str
    sha256: str | None = None
    name: str | None = None
    version: str | None = None
    tags: list[str] = field(default_factory=list)
    glibc: str | None = None
    requires: list[str] = field(default_factory=list)
    cuda: str | None = None
    cudnn: str | None = None
    loads: list[str] = field(default_factory=list)
    binaries: list[Json] = field(default_factory=list)


def scan(path: Path, only: str = ANY_BINARY, scratch: Path | None = None) -> Scan:
    """`only` picks binaries by path. One member at a time is spooled to `scratch`, so memory stays small."""
    import zstandard

    result, defines = Scan(path.name), dict[str, str]()
    metadata = f"{_HEADERS}|{_OF_ENVIRONMENT if path.is_dir() else _OF_PACKAGE}"
    try:
        if path.is_file():
            digest = hashlib.sha256()
            for chunk in read_chunks(path):
                digest.update(chunk)
            result.sha256 = digest.hexdigest()
        for name, stream, seekable in _members(path, f"{only}|{metadata}"):
            if re.search(metadata, name):
                _read_metadata(name, stream.read(1 << 20).decode(errors="replace"), result, defines)
            elif is_binary(head := stream.read(8)):
                _add_binary(result, name, stream if seekable else None, head, stream, scratch)
            elif name == path.name:
                raise InputError("not a wheel, a conda package, a folder or a 64-bit library", where=str(path))
    except (zipfile.BadZipFile, tarfile.TarError, zstandard.ZstdError, zlib.error, EOFError, OSError) as error:
        raise InputError(f"cannot be read: {error}", where=str(path)) from None
    except (ValueError, RuntimeError) as error:  # zipfile's words for bad names, encryption and unknown methods
        raise InputError(f"the archive is damaged: {error}", where=str(path)) from None
    _conclude(result, defines)
    return result


def _add_binary(
    result: Scan, name: str, direct: IO[bytes] | None, head: bytes, stream: IO[bytes], scratch: Path | None
) -> None:
    try:
        if direct:
            binary = scan_binary(direct)
        else:
            with tempfile.TemporaryFile(dir=scratch) as spool:
                spool.write(head)
                shutil.copyfileobj(stream, spool, 1 << 20)
                binary = scan_binary(spool)
    except DamagedBinary as error:
        raise DamagedBinary(str(error), where=f"{result.file}: {name}" if name != result.file else name) from None
    if binary["fatbin"] or binary["embedded"] or binary["needed"] or "tensorflow_framework" in name:
        result.binaries.append({"path": name, **binary})


def scan_binary(stream: IO[bytes]) -> Json:
    """`fatbin` is the section that cuobjdump reads; `embedded` is kernels kept among the file's data."""
    reader = Reader(stream)
    layout = read_layout(reader)
    found = {"fatbin": Kernels(), "embedded": Kernels()}
    done = 0
    for name, offset, size in sorted(layout.sections, key=lambda section: section[1]):
        place = "fatbin" if name.startswith(".nv_fatb") else "embedded" if name in _DATA_SECTIONS else None
        if place:
            start, done = max(offset, done), max(done, min(offset + size, reader.size))
            count_kernels(reader, start, done, found[place])
    return {
        "soname": layout.soname,
        "needed": [name for name in layout.needed if re.match(_CUDA_LIBRARY, name)],
        "runpath": layout.runpath,
        **{
            place: {"sass": dict(kernels.sass), "ptx": dict(kernels.ptx), "isa": "{}.{}".format(*kernels.isa)}
            if kernels.sass or kernels.ptx
            else None
            for place, kernels in found.items()
        },
    }


def _members(path: Path, wanted: str) -> Iterator[tuple[str, IO[bytes], bool]]:
    """Each wanted file's name, its content, and whether that can be read in any order cheaply."""
    if path.is_dir():
        for folder, folders, names in os.walk(path):
            folders.sort()
            for file in (Path(folder, name) for name in sorted(names)):
                name = file.relative_to(path).as_posix()
                if re.search(wanted, name) and file.is_file() and not file.is_symlink():
                    with file.open("rb") as stream:
                        yield name, stream, True
    elif path.name.endswith(".whl"):
        with zipfile.ZipFile(path) as wheel:
            for member in wheel.infolist():
                if re.search(wanted, member.filename) and member.file_size < _MAX_MEMBER:
                    with wheel.open(member) as content:
                        yield member.filename, content, False
    elif path.name.endswith(".conda"):
        import zstandard

        with zipfile.ZipFile(path) as package:
            for name in sorted(name for name in package.namelist() if name.endswith(".tar.zst")):
                yield from _tar_members(zstandard.ZstdDecompressor().stream_reader(package.open(name)), wanted)
    elif path.name.endswith(".tar.bz2"):
        import bz2

        with bz2.open(path) as unpacked:
            yield from _tar_members(unpacked, wanted)
    else:
        with path.open("rb") as stream:
            yield path.name, stream, True


def _tar_members(stream: Any, wanted: str) -> Iterator[tuple[str, IO[bytes], bool]]:
    with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as archive:
        for member in archive:
            wanted_file = member.isfile() and member.size < _MAX_MEMBER and re.search(wanted, member.name)
            if wanted_file and (content := archive.extractfile(member)):
                yield member.name, content, False


def _read_metadata(name: str, text: str, result: Scan, defines: dict[str, str]) -> None:
    if name.endswith("METADATA"):
        fields = HeaderParser().parsestr(text)
        result.name, result.version = fields["Name"], fields["Version"]
        result.requires = [str(line) for line in fields.get_all("Requires-Dist", [])]
    elif name.endswith("WHEEL"):
        result.tags = re.findall(r"^Tag: *(\S+)", text, re.MULTILINE)
    elif name.endswith("index.json"):
        index = json.loads(text)
        if not isinstance(index, dict) or not isinstance(index.get("depends", []), list):
            raise ValueError("info/index.json is not a package description")
        result.name, result.version = str(index.get("name")), str(index.get("version"))
        result.tags = [f"{index.get('build')}-{index.get('subdir')}"]
        result.requires = [str(spec) for spec in index.get("depends", [])]
    else:
        # build_info.py is not used: it is wrong or empty in several releases.
        defines.update(re.findall(r'^#define (TF_CU\w+_VERSION|CUDNN_[A-Z]+) +"?([\w.]+)', text, re.MULTILINE))


def principal(binaries: list[Json]) -> list[Json]:
    """In an environment, TensorFlow's own; in any other package, all."""
    return [binary for binary in binaries if re.search(r"(^|/)(lib)?tensorflow", binary["path"])] or binaries


def _conclude(result: Scan, defines: dict[str, str]) -> None:
    loads = {name for binary in principal(result.binaries) for name in binary["needed"]}
    if not any(binary["fatbin"] for binary in principal(result.binaries)):
        defines = {}  # CPU builds carry the same headers
    if toolkit := defines.get("TF_CUDA_VERSION"):
        result.cuda = version_in_suffix(toolkit)
        # From 1.14 TensorFlow opens its libraries at run time, by names made from these values.
        opened = ["cudart", "cublas", "cufft", "curand", "cusolver", "cusparse", "cudnn"]
        for library in opened if "TF_CUDA_LIB_VERSION" in defines or "TF_CUBLAS_VERSION" in defines else ():
            shared = toolkit if library == "cudart" else defines.get("TF_CUDA_LIB_VERSION", toolkit)
            suffix = defines.get(f"TF_{library.upper()}_VERSION", shared)
            loads.add(f"{library}{suffix}.dll" if suffix.startswith("64_") else f"lib{library}.so.{suffix}")
    result.loads = sorted(loads)
    names = " ".join(result.loads)
    if not result.cuda and (found := re.search(r"cublas(?:\.so\.(\d+\.\d+)|(64_\d+0)\.dll)", names)):
        result.cuda = version_in_suffix(found[1] or found[2])
    if "CUDNN_MAJOR" in defines:
        result.cudnn = ".".join(defines.get(f"CUDNN_{part}", "0") for part in ("MAJOR", "MINOR", "PATCHLEVEL"))
    elif found := re.search(r"cudnn(?:\.so\.|64_)(\d+)", names):
        result.cudnn = found[1]
    # The file's name counts too: some wheels were renamed to a manylinux tag after they were built.
    result.glibc = glibc_floor(" ".join([result.file, *result.tags, *result.requires]))
