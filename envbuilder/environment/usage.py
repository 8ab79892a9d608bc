"""Whether a running program uses a build, so that it is not deleted under that program."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from envbuilder.environment.layout import lock_copy_of
from envbuilder.system import files

if sys.platform != "win32":
    import fcntl

_HIGH_DESCRIPTOR = 100  # shell scripts take the low ones for themselves


@contextlib.contextmanager
def using(prefix: Path) -> Iterator[None]:
    """Mark a build as in use, also for a program that replaces this process. It writes nothing.

    The mark is a shared lock, which other machines see too where the filesystem has locks, and which ends with its
    last holder. On Windows the open file is enough.
    """
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            stream = stack.enter_context(lock_copy_of(prefix).open("rb"))
            if sys.platform != "win32":
                fcntl.flock(stream, fcntl.LOCK_SH)
                stack.callback(os.close, fcntl.fcntl(stream, fcntl.F_DUPFD, _HIGH_DESCRIPTOR))  # stays open over exec
        yield


def is_in_use(prefix: Path) -> bool:
    """Whether the build is marked, or a program on this machine was started in it without `envbuilder run`."""
    return _is_marked(prefix) or any(files.is_same(prefix, used) for used in _prefixes_of_processes())


def _is_marked(prefix: Path) -> bool:
    mark = lock_copy_of(prefix)
    try:
        if sys.platform == "win32":
            os.replace(mark, mark)  # which needs every handle to it closed
        else:
            with mark.open("r+b") as stream:  # NFS gives an exclusive lock only to a writer
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, PermissionError if sys.platform == "win32" else BlockingIOError)
    return False


if sys.platform == "win32":

    def _prefixes_of_processes() -> Iterator[Path]:
        """The folder of each running program; python.exe lies at the top of its prefix."""
        import ctypes
        from ctypes import wintypes

        kernel, query_limited_information = ctypes.WinDLL("kernel32"), 0x1000
        kernel.OpenProcess.restype = wintypes.HANDLE
        ids, used = (wintypes.DWORD * 65536)(), wintypes.DWORD()
        kernel.K32EnumProcesses(ids, ctypes.sizeof(ids), ctypes.byref(used))
        for process_id in ids[: used.value // ctypes.sizeof(wintypes.DWORD)]:
            if process := wintypes.HANDLE(kernel.OpenProcess(query_limited_information, False, process_id)):
                image, length = ctypes.create_unicode_buffer(32768), wintypes.DWORD(32768)
                is_known = kernel.QueryFullProcessImageNameW(process, 0, image, ctypes.byref(length))
                kernel.CloseHandle(process)
                if is_known:
                    yield Path(image.value).parent

else:

    def _prefixes_of_processes() -> Iterator[Path]:
        """The prefix that each running program lies in, and the one that was active when it started."""
        for process in Path("/proc").glob("[0-9]*"):
            if process.name == str(os.getpid()):
                continue
            with contextlib.suppress(OSError):  # it has ended, or is another user's
                yield Path(os.readlink(process / "exe")).parent.parent
                for variable in (process / "environ").read_bytes().split(b"\0"):
                    if variable.startswith(b"CONDA_PREFIX="):
                        yield Path(os.fsdecode(variable.partition(b"=")[2]))
