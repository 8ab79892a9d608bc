"""Runs inside an environment, on Python 3.6 or later: take the real probe through its steps on simulated machines.

Its standard input has the program that defines the probe's modules, a framework, and cases, each with the driver's
variables, the probe's request and a file for the log. The framework is imported once, and each case is a fork. A line
with its exit status is printed as each ends.

Kernels compute nothing here, so the probe's comparison of values is replaced. Everything else is the product's.
"""

import json
import os
import signal
import sys
from typing import Any, Dict

SECONDS_PER_CASE = 300
# Keras is loaded only on first use. JAX would look for the GPU's files under /dev, which a library cannot provide.
_IMPORTS = {
    "tensorflow": "import tensorflow; tensorflow.keras.layers",
    "torch": "import torch",
    "jax": "from jax._src import hardware_utils; hardware_utils.has_visible_nvidia_gpu = lambda: True",
}


def rehearse(case: Dict[str, Any]) -> int:
    """Return the probe's exit status, or minus the signal that ended it."""
    child = os.fork()
    if not child:
        os.environ.update(case["variables"])
        log = os.open(case["log"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(log, sys.stdout.fileno())
        os.dup2(log, sys.stderr.fileno())
        signal.alarm(SECONDS_PER_CASE)
        probe: Any = sys.modules["envbuilder.frameworks.probing.main"]
        os._exit(probe.main(probe.Request(**case["request"])))
    _, status = os.waitpid(child, 0)
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def main() -> None:
    del sys.path[0]
    job = json.load(sys.stdin)
    exec(job["definitions"], {})
    steps: Any = sys.modules["envbuilder.frameworks.probing.steps"]
    steps.compare_values = lambda what, values, expected: None
    exec(_IMPORTS[job["framework"]], {})
    for case in job["cases"]:
        print(rehearse(case), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
