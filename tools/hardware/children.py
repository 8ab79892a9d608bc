"""Run one of this package's modules in a process of its own, since a driver can hang or kill its caller."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from envbuilder.model.documents import Json
from envbuilder.system import processes
from tools.hardware.answers import last_answer

ROOT = Path(__file__).resolve().parents[2]


def run_module(
    python: str, module: str, request: Json, variables: Mapping[str, str], seconds: float
) -> tuple[Json, processes.Completed]:
    """Return the last answer that the module gave to `request`, and how its process ended."""
    search_path = os.pathsep.join(filter(None, [str(ROOT), variables.get("PYTHONPATH")]))
    done = processes.run(
        [python, "-m", f"tools.hardware.{module}"],
        feed=json.dumps(request).encode(),
        env={**variables, "PYTHONPATH": search_path},
        timeout=seconds,
    )
    return last_answer(done.output), done
