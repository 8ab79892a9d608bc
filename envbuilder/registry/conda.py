"""Ask rattler, in a child process: it can crash the interpreter at exit, and cannot be interrupted."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from envbuilder import files, processes
from envbuilder.errors import EnvbuilderError
from envbuilder.registry.settings import Settings, stall_limit


class CondaError(EnvbuilderError):
    """rattler failed; the message is its own explanation."""

    unsolvable = False


def ask_rattler(action: str, settings: Settings, **arguments: Any) -> Any:
    """`action` names a function of conda_worker.py."""
    request = {"cache": str(files.cache()), "offline": settings.offline, "refresh": settings.refresh}
    request |= {"timeout": stall_limit(), **arguments}
    status, output, errors = processes.run(
        [sys.executable, "-c", "import sys; del sys.path[0]; exec(open(sys.argv[1], 'rb').read())", _WORKER, action],
        feed=json.dumps(request).encode(),
        env=settings.conda.environment(),
    )
    if status != 0:
        raise CondaError(f"rattler {processes.describe_exit(status or 0)}: {errors.strip()[-2000:]}")
    answer = json.loads(output)
    if "error" in answer:
        error = CondaError(answer["error"].strip())
        error.unsolvable = answer["kind"] == "SolverError"
        raise error
    return answer["result"]


# Run as text, so that neither the working directory nor this folder (with its uv.py) is on the import path.
_WORKER = str(Path(__file__).with_name("conda_worker.py"))
