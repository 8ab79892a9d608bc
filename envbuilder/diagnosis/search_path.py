"""The folders in which the system's loader looks for a library, in its own order."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envbuilder.catalog.objects import BinaryReader, read_layout
from envbuilder.model.errors import InputError
from envbuilder.system import processes

_DEFAULT_FOLDERS = ("/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib")
# A line of `ldconfig -p` for one of NVIDIA's libraries. The group is its folder.
_CACHED_LIBRARY = r"(?m)^\s*lib(?:cu|nv)\S+ \(libc6,x86-64.* => (.*)/[^/]+$"
_LDCONFIG_SECONDS = 20


class _BuiltInPath(NamedTuple):
    """The search path that a binary carries. At most one of the two kinds has folders."""

    rpath: tuple[Path, ...] = ()
    runpath: tuple[Path, ...] = ()


def windows_search_path(python: Path, program_folders: list[Path]) -> list[Path]:
    """Return where Windows looks for a DLL that is opened in `python`. `program_folders` are those on PATH."""
    windows = Path(os.environ.get("WINDIR", "C:/Windows"))
    return [python.parent, windows / "System32", windows, Path.cwd(), *program_folders]


def linux_search_path(python: Path, opener: Path | None, variables: Mapping[str, str]) -> list[Path]:
    """Return where Linux looks for a library that the binary `opener` opens in `python`.

    An RPATH comes before LD_LIBRARY_PATH, and is inherited from Python. A RUNPATH comes after, and shuts that out.
    """
    own = _built_in_path(opener) if opener else _BuiltInPath()
    inherited = () if own.runpath else _built_in_path(python).rpath
    origin = str(python.resolve().parent)
    entries = variables.get("LD_LIBRARY_PATH", "").split(":")
    from_variable = [Path(entry.replace("$ORIGIN", origin)) for entry in entries if entry]
    return [*own.rpath, *inherited, *from_variable, *own.runpath, *_system_folders()]


def _built_in_path(binary: Path) -> _BuiltInPath:
    try:
        with binary.open("rb") as stream:
            layout = read_layout(BinaryReader(stream))
    except (OSError, InputError):  # a shim script
        return _BuiltInPath()
    origin = str(binary.resolve().parent)
    entries = [entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for entry in layout.runpath]
    folders = tuple(Path(os.path.normpath(entry)) for entry in entries if entry)
    return _BuiltInPath(rpath=folders) if layout.is_rpath else _BuiltInPath(runpath=folders)


def _system_folders() -> list[Path]:
    """Return the folders in which the loader's cache has NVIDIA's libraries, and then its default ones."""
    cached = []
    if ldconfig := shutil.which("ldconfig") or shutil.which("ldconfig", path="/sbin:/usr/sbin"):
        _, output, _ = processes.run([ldconfig, "-p"], timeout=_LDCONFIG_SECONDS)
        cached = re.findall(_CACHED_LIBRARY, output)
    return [Path(folder) for folder in dict.fromkeys([*cached, *_DEFAULT_FOLDERS])]
