"""Runs inside an environment, on Python 3.6 or later: take the real probe through its steps on simulated machines.

Its standard input is a list of cases, each with the driver's variables, the probe's request and a file for the log.
The framework is imported once, and each case is a fork. A line with its exit status is printed as each ends.

Kernels compute nothing here, so the probe's comparison of values is replaced. Everything else is the product's.
"""

import importlib.util
import json
import os
import signal
import sys
from typing import Any, Dict

SECONDS_PER_CASE = 300


def load_probe(path: str) -> Any:
    spec = importlib.util.spec_from_file_location("probe", path)
    assert spec and spec.loader
    probe: Any = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(probe)
    probe.compare_values = lambda what, values, expected: None
    return probe


def rehearse(probe: Any, case: Dict[str, Any]) -> int:
    """Return the probe's exit status, or minus the signal that ended it."""
    child = os.fork()
    if not child:
        os.environ.update(case["variables"])
        log = os.open(case["log"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(log, sys.stdout.fileno())
        os.dup2(log, sys.stderr.fileno())
        signal.alarm(SECONDS_PER_CASE)
        os._exit(probe.main(case["request"]))
    _, status = os.waitpid(child, 0)
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def main() -> None:
    del sys.path[0]
    probe = load_probe(sys.argv[1])
    import tensorflow

    tensorflow.keras.layers  # noqa: B018 (it is loaded on first use)
    for case in json.load(sys.stdin):
        print(rehearse(probe, case), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
