"""The files that record which stacks, and which companions beside them, were installed and run."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple, cast

from envbuilder.catalog.model import Run
from envbuilder.model.documents import Json
from envbuilder.model.kinds import Framework, Source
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


class StoredRuns(Mapping[Stack, Run]):
    """The runs in one framework's file. A plan asks for a few among hundreds, so a row is parsed only then."""

    def __init__(self, path: Path, framework: Framework) -> None:
        self._rows: Json = json.loads(path.read_bytes())["runs"]
        self._framework = framework

    def __getitem__(self, stack: Stack) -> Run:
        if list(stack.versions) != [self._framework]:  # a key does not name the framework
            raise KeyError(stack)
        return Run(**self._rows[run_key(stack)])

    def __iter__(self) -> Iterator[Stack]:
        for key in self._rows:
            source, version, python, cuda, cudnn = key.split()
            versions = {self._framework: version}
            yield Stack.of(versions, numbers(python), numbers(cuda), numbers(cudnn), cast(Source, source))

    def __len__(self) -> int:
        return len(self._rows)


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
