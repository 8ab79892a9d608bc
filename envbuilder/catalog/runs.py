"""The file that records which stacks were installed and run."""

import json
from collections.abc import Mapping
from pathlib import Path

from envbuilder.catalog.model import Run
from envbuilder.model.stack import Stack
from envbuilder.model.versions import numbers, show
from envbuilder.system import files


def run_key(stack: Stack) -> str:
    """Return a stack's name in the file, such as "pypi 2.10.1 3.10 11.2 8.1.0.77"."""
    return " ".join([stack.source, stack.tensorflow, show(stack.python), show(stack.cuda), show(stack.cudnn)])


def read_runs(path: Path) -> dict[Stack, Run]:
    runs = {}
    for key, stored in json.loads(path.read_bytes())["runs"].items():
        source, version, python, cuda, cudnn = key.split()
        runs[Stack(version, numbers(python), numbers(cuda), numbers(cudnn), source)] = Run(**stored)
    return runs


def write_runs(path: Path, runs: Mapping[Stack, Run]) -> None:
    """Write one run a line, so that a new one is a small diff."""
    rows = sorted(f"{json.dumps(run_key(stack))}: {json.dumps(run.to_json())}" for stack, run in runs.items())
    files.write_atomically(path, '{"version": 1, "runs": {\n' + ",\n".join(rows) + "\n}}\n")
