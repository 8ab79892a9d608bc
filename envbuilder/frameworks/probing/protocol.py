"""How the probe reports: one marked line as each step starts and ends, so that a crash is laid at the right door."""

import json
import sys

MARK = "ENVBUILDER-STEP "
BUSY = "busy"  # the name in the only line that is printed for a GPU that others are using
BUSY_STATUS = 75  # and the exit status then
CPU_ONLY_BUILD = "is a CPU-only build"  # in the failure of the step `import`

_LONGEST_ERROR = 2000


class Failure(Exception):
    """A check did not hold."""


class NotTried(Exception):
    """A check cannot be made here, which says nothing against the GPU."""

    def __init__(self, status: str, why: str) -> None:
        super().__init__(why)
        self.status = status


def describe(error: BaseException) -> str:
    """Return an error as a step's detail."""
    text = str(error).strip()[:_LONGEST_ERROR]
    return text if isinstance(error, Failure) else "{}: {}".format(type(error).__name__, text)


def say(name: str, status: str, detail: str = "") -> None:
    sys.stderr.flush()
    print("\n" + MARK + json.dumps({"name": name, "status": status, "detail": detail}), flush=True)
