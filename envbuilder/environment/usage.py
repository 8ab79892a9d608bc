"""Whether a running program uses a build, so that it is not deleted under that program."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from envbuilder import files
from envbuilder.environment.layout import lock_copy_of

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


def _prefixes_of_processes() -> Iterator[Path]:
    """The prefixes that programs on this Linux machine were started from or activated in, without `envbuilder run`."""
    for process in Path("/proc").glob("[0-9]*") if sys.platform == "linux" else ():
        with contextlib.suppress(OSError):
            yield from Path(os.readlink(process / "exe")).parents[1:2]
            if process.name != str(os.getpid()):
                for variable in (process / "environ").read_bytes().split(b"\0"):
                    if variable.startswith(b"CONDA_PREFIX="):
                        yield Path(os.fsdecode(variable.partition(b"=")[2]))
