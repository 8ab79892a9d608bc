"""Go through the files of a wheel, a conda package or a folder, one at a time and without unpacking the whole."""

import contextlib
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from conda_package_streaming import package_streaming  # type: ignore[import-untyped, unused-ignore]

from envbuilder.model.errors import InputError

CONDA_SUFFIXES = (".conda", ".tar.bz2")
_LARGEST_MEMBER = 8 << 30


class Member(NamedTuple):
    """One file of a package. Its stream is open only until the next member is asked for."""

    name: str
    stream: IO[bytes]
    is_on_disk: bool  # so that it can be read in any order cheaply


def members(path: Path, wanted: str) -> Iterator[Member]:
    """Yield each file whose name the pattern `wanted` finds. A file that is no archive is its own only member."""
    if path.is_dir():
        yield from _folder_members(path, wanted)
    elif path.name.endswith(".whl"):
        yield from wheel_members(path, wanted)
    elif path.name.endswith(".conda"):
        # The library looks for parts that are named after the file. A bare suffix lets it open a renamed one too.
        yield from _conda_members(path, ".conda", "info", wanted)
        yield from _conda_members(path, ".conda", "pkg", wanted)
    elif path.name.endswith(".tar.bz2"):
        yield from _conda_members(path, ".tar.bz2", "pkg", wanted)
    else:
        with path.open("rb") as stream:
            yield Member(path.name, stream, is_on_disk=True)


@contextlib.contextmanager
def archive_errors(path: Path) -> Iterator[None]:
    """Turn whatever reading a damaged archive raises into our own error."""
    unreadable = (zipfile.BadZipFile, tarfile.TarError, package_streaming.zstd.ZstdError, zlib.error, EOFError, OSError)
    try:
        yield
    except unreadable as error:
        raise InputError(f"cannot be read: {error}", where=str(path)) from None
    except (ValueError, RuntimeError) as error:  # zipfile's words for bad names, encryption and unknown methods
        raise InputError(f"the archive is damaged: {error}", where=str(path)) from None


def _folder_members(root: Path, wanted: str) -> Iterator[Member]:
    for folder, subfolders, file_names in os.walk(root):
        subfolders.sort()
        for file_name in sorted(file_names):
            file = Path(folder, file_name)
            name = file.relative_to(root).as_posix()
            if re.search(wanted, name) and file.is_file() and not file.is_symlink():
                with file.open("rb") as stream:
                    yield Member(name, stream, is_on_disk=True)


def wheel_members(file: Path | IO[bytes], wanted: str) -> Iterator[Member]:
    """Yield the wanted files of a wheel, which may be a stream that can seek."""
    with zipfile.ZipFile(file) as wheel:
        for info in wheel.infolist():
            if re.search(wanted, info.filename) and info.file_size < _LARGEST_MEMBER:
                with wheel.open(info) as stream:
                    yield Member(info.filename, stream, is_on_disk=False)


def _conda_members(path: Path, suffix: str, component: str, wanted: str) -> Iterator[Member]:
    """Yield the wanted files of one part of a .conda file, or of the whole of a .tar.bz2 file."""
    with path.open("rb") as package:
        try:
            contents = package_streaming.stream_conda_component(suffix, package, component)
        except (LookupError, AssertionError):  # the library's words for none, and for several
            raise ValueError(f"it does not have exactly one {component} part") from None
        for archive, info in contents:
            if info.isfile() and info.size < _LARGEST_MEMBER and re.search(wanted, info.name):
                yield Member(info.name, archive.extractfile(info), is_on_disk=False)
