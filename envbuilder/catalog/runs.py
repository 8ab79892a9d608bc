"""The files that record which stacks, and which companions beside them, were installed and run."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from envbuilder.catalog.model import Run
from envbuilder.model.documents import Json
from envbuilder.model.kinds import Framework
from envbuilder.model.stack import Stack
from envbuilder.model.versions import numbers, show
from envbuilder.system import files


class CompanionKey(NamedTuple):
    """A companion beside one release of its framework."""

    package: str
    release: str

    def __str__(self) -> str:
        return f"{self.package} {self.release}"


class CompanionRun(NamedTuple):
    """The result of installing a companion and running a small program with it on a CPU."""

    status: Literal["passed", "failed", "unresolvable"]
    date: str
    python: str = ""  # the newest on which it resolves; empty if there is none
    versions: Mapping[str, str] = {}  # of each installed package that the catalogue knows
    detail: str = ""  # why it failed

    def to_json(self) -> Json:
        return {name: value for name, value in self._asdict().items() if value}


def run_key(stack: Stack) -> str:
    """Return a stack's name in the file, such as "pypi 2.10.1 3.10 11.2 8.1.0.77"."""
    return " ".join([stack.source, stack.version, show(stack.python), show(stack.cuda), show(stack.cudnn)])


def read_runs(path: Path, framework: Framework) -> dict[Stack, Run]:
    runs = {}
    for key, stored in json.loads(path.read_bytes())["runs"].items():
        source, version, python, cuda, cudnn = key.split()
        runs[Stack.of({framework: version}, numbers(python), numbers(cuda), numbers(cudnn), source)] = Run(**stored)
    return runs


def write_runs(path: Path, runs: Mapping[Stack, Run]) -> None:
    _write(path, {run_key(stack): run.to_json() for stack, run in runs.items()})


def read_companion_runs(path: Path) -> dict[CompanionKey, CompanionRun]:
    stored = json.loads(path.read_bytes())["runs"]
    return {CompanionKey(*key.split()): CompanionRun(**run) for key, run in stored.items()}


def write_companion_runs(path: Path, runs: Mapping[CompanionKey, CompanionRun]) -> None:
    _write(path, {str(key): run.to_json() for key, run in runs.items()})


def _write(path: Path, runs: Mapping[str, Json]) -> None:
    """Write one run a line, so that a new one is a small diff."""
    rows = sorted(f"{json.dumps(key)}: {json.dumps(run)}" for key, run in runs.items())
    files.write_atomically(path, '{"version": 1, "runs": {\n' + ",\n".join(rows) + "\n}}\n")
