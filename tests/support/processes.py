"""Find the processes that a test caused, and wait for what they do."""

import contextlib
import time
from pathlib import Path


def processes_with(variable):
    """The ids of the processes that were started with this NAME=VALUE."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if variable.encode() in path.read_bytes().split(b"\0"):
                found.append(int(path.parent.name))
    return found


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
