"""Ask rattler, in a child process: it can crash the interpreter at exit, and cannot be interrupted."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from envbuilder.model.errors import NetworkError, PackageError, UnresolvableError
from envbuilder.registry import failures
from envbuilder.registry.settings import Settings, stall_limit
from envbuilder.system import files, processes

# A channel that was silent for the whole limit gets one more chance.
_ATTEMPTS = 2


def ask_rattler(action: str, settings: Settings, **arguments: Any) -> Any:
    """Call the function of conda_worker.py that `action` names, and return its result."""
    request = {"cache": str(files.cache()), "offline": settings.offline, "refresh": settings.refresh}
    request |= {"timeout": stall_limit(), **arguments}
    for _ in range(_ATTEMPTS):
        answer = _ask_worker(action, request, settings)
        if "result" in answer:
            return answer["result"]
        if answer["kind"] != "StalledError":
            kind = UnresolvableError if answer["kind"] == "SolverError" else PackageError
            raise failures.typed_failure(answer["error"].strip(), kind)
    channels = ", ".join(arguments["channels"])
    raise NetworkError(f"no answer for {stall_limit():g} s, in {_ATTEMPTS} attempts, from the conda channel {channels}")


def _ask_worker(action: str, request: dict[str, Any], settings: Settings) -> Any:
    status, output, errors = processes.run(
        [sys.executable, "-c", "import sys; del sys.path[0]; exec(open(sys.argv[1], 'rb').read())", _WORKER, action],
        feed=json.dumps(request).encode(),
        env=settings.conda.environment(),
    )
    if status != 0:
        said = f"rattler {processes.describe_exit(status or 0)}: {errors.strip()[-2000:]}"
        raise failures.typed_failure(said, PackageError)
    return json.loads(output)


# Run as text, so that neither the working directory nor this folder (with its uv.py) is on the import path.
_WORKER = str(Path(__file__).with_name("conda_worker.py"))
