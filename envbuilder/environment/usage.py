"""Whether a running program uses a build, so that it is not deleted under that program."""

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
                duplicate = fcntl.fcntl(stream, fcntl.F_DUPFD, _HIGH_DESCRIPTOR)  # which stays open over exec
                stack.callback(os.close, duplicate)
        yield


def is_in_use(prefix: Path) -> bool:
    """Return whether the build is marked, or a program on this machine was started in it without `envbuilder run`."""
    return _is_marked(prefix) or any(files.is_same(prefix, used) for used in _prefixes_of_processes())


def _is_marked(prefix: Path) -> bool:
    """Return whether anything holds the mark that `using` makes."""
    mark = lock_copy_of(prefix)
    try:
        if sys.platform == "win32":
            os.replace(mark, mark)  # which needs every handle to it closed
        else:
            with mark.open("r+b") as stream:  # NFS gives an exclusive lock only to a writer
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        error_if_held = PermissionError if sys.platform == "win32" else BlockingIOError
        return isinstance(error, error_if_held)
    return False


if sys.platform == "win32":
    _QUERY_LIMITED_INFORMATION = 0x1000
    _MOST_PROCESSES = 65536
    _LONGEST_PATH = 32768

    def _prefixes_of_processes() -> Iterator[Path]:
        """Yield the folder of each running program; python.exe lies at the top of its prefix."""
        import ctypes
        from ctypes import wintypes

        kernel32 = ctypes.WinDLL("kernel32")
        kernel32.OpenProcess.restype = wintypes.HANDLE
        process_ids = (wintypes.DWORD * _MOST_PROCESSES)()
        bytes_filled = wintypes.DWORD()
        kernel32.K32EnumProcesses(process_ids, ctypes.sizeof(process_ids), ctypes.byref(bytes_filled))
        process_count = bytes_filled.value // ctypes.sizeof(wintypes.DWORD)
        for process_id in process_ids[:process_count]:
            process = wintypes.HANDLE(kernel32.OpenProcess(_QUERY_LIMITED_INFORMATION, False, process_id))
            if not process:
                continue
            program = ctypes.create_unicode_buffer(_LONGEST_PATH)
            length = wintypes.DWORD(_LONGEST_PATH)
            is_known = kernel32.QueryFullProcessImageNameW(process, 0, program, ctypes.byref(length))
            kernel32.CloseHandle(process)
            if is_known:
                yield Path(program.value).parent

else:

    def _prefixes_of_processes() -> Iterator[Path]:
        """Yield the prefix that each running program lies in, and the one that was active when it started."""
        for process in Path("/proc").glob("[0-9]*"):
            if process.name == str(os.getpid()):
                continue
            with contextlib.suppress(OSError):  # it has ended, or is another user's
                program = Path(os.readlink(process / "exe"))
                yield program.parent.parent  # of PREFIX/bin/PROGRAM
                for variable in (process / "environ").read_bytes().split(b"\0"):
                    if variable.startswith(b"CONDA_PREFIX="):
                        yield Path(os.fsdecode(variable.removeprefix(b"CONDA_PREFIX=")))
