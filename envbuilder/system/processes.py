"""Child processes and threads that end when envbuilder does."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_running: set[subprocess.Popen[bytes]] = set()


@functools.cache
def _die_with_parent() -> Callable[[], object] | None:
    if sys.platform != "linux":
        return None
    import ctypes

    return functools.partial(ctypes.CDLL(None).prctl, 1, int(signal.SIGKILL))  # PR_SET_PDEATHSIG


if sys.platform == "win32":
    import ctypes

    @functools.cache
    def _job() -> ctypes.c_void_p:
        """A job object that kills its members when our handle to it closes."""
        kernel = ctypes.windll.kernel32
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        limits = (ctypes.c_uint32 * 36)()  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
        limits[4] = 0x2000  # JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        kernel.SetInformationJobObject(job, 9, limits, ctypes.sizeof(limits))
        return job


def start(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Linux ties the child to the calling *thread*, so that thread must also wait for it."""
    child = subprocess.Popen(command, preexec_fn=_die_with_parent(), **options)
    if sys.platform == "win32":
        ctypes.windll.kernel32.AssignProcessToJobObject(_job(), ctypes.c_void_p(int(vars(child)["_handle"])))
    _running.add(child)
    return child


def stop(child: subprocess.Popen[bytes]) -> None:
    """Ask first, so that srun can cancel its job. A child stuck in a driver call may never be reaped."""
    for end in (child.terminate, child.kill):
        if child.poll() is None:
            end()
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(2)
    _running.discard(child)


def stop_all() -> None:
    for child in list(_running):
        stop(child)


def run(
    command: Sequence[str],
    *,
    feed: bytes = b"",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float | None = None,
) -> tuple[int | None, str, str]:
    """Exit status (None after the time limit), standard output and standard error."""
    pipe = subprocess.PIPE
    child = start(command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=cwd)
    status: int | None = None
    try:
        output, errors = child.communicate(feed, timeout)
        status = child.returncode
    except subprocess.TimeoutExpired:
        stop(child)
        try:
            output, errors = child.communicate(timeout=1)
        except subprocess.TimeoutExpired as late:
            output, errors = late.stdout or b"", late.stderr or b""
    finally:
        stop(child)
    return status, output.decode(errors="replace"), errors.decode(errors="replace")


def describe_exit(status: int) -> str:
    number = -status if status < 0 else status - 128
    if number in set(signal.Signals) and os.name == "posix":
        return f"was killed by {signal.Signals(number).name}"
    return f"exited with status {status:#x}" if status > 255 else f"exited with status {status}"


class Background(Generic[T]):
    """A call in a daemon thread. Unlike an executor's, a stalled one does not hold up Ctrl-C."""

    def __init__(self, function: Callable[..., T], *arguments: Any) -> None:
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._call, args=(function, arguments), daemon=True)
        self._thread.start()

    def _call(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> None:
        try:
            self._value = function(*arguments)
        except BaseException as error:
            self._error = error

    def wait(self) -> None:
        while self._thread.is_alive():
            self._thread.join(0.2)  # an endless join cannot be interrupted on Windows

    def result(self) -> T:
        self.wait()
        if self._error:
            raise self._error
        return self._value


def gather(calls: Sequence[Background[T]]) -> list[T]:
    """Every result, or the first error once all calls have ended."""
    for call in calls:
        call.wait()
    return [call.result() for call in calls]
