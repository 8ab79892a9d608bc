"""The record of rehearsals: a real framework's probe, run for some GPU over a driver that computes nothing."""

import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from envbuilder.model.stack import Stack
from envbuilder.model.versions import Numbers, numbers, show
from envbuilder.system import files


class Rehearsal(NamedTuple):
    """How one stack from PyPI did on one simulated Linux machine."""

    stack: Stack
    capability: Numbers
    driver_cuda: Numbers  # the CUDA that the driver is made for
    status: Literal["passed", "failed"]
    date: str
    detail: str = ""  # why it failed

    @property
    def key(self) -> tuple[Numbers, Numbers, Numbers]:
        """What it is the one record of."""
        return self.stack.release[:2], self.capability, self.driver_cuda

    def is_pass_of(self, version: str) -> bool:
        """Return whether it passed, with this very patch."""
        return self.status == "passed" and self.stack.tensorflow == version


# By the release's major and minor, and the GPU's compute capability. The oldest driver comes first.
Rehearsals = dict[tuple[Numbers, Numbers], list[Rehearsal]]


def speaking_for(rehearsals: Sequence[Rehearsal], driver_cuda: Numbers | None) -> Rehearsal | None:
    """Return the one of a GPU's rehearsals that holds for a driver; for an unknown driver, that with the newest.

    A failure holds for older drivers too, and a pass for newer ones. Between the two, nothing is known.
    """
    if not rehearsals or not driver_cuda:
        return rehearsals[-1] if rehearsals else None
    before = [each for each in rehearsals if each.driver_cuda <= driver_cuda]
    after = [each for each in rehearsals if each.driver_cuda >= driver_cuda]
    if before and before[-1].status == "passed":
        return before[-1]
    if after and after[0].status == "failed":
        return after[0]
    return None if after else before[-1]


def read_rehearsals(path: Path) -> list[Rehearsal]:
    found = []
    for row in json.loads(path.read_bytes())["rehearsals"]:
        stack = _parse_stack(row["stack"])
        machine = numbers(row["gpu"]), numbers(row["driver_cuda"])
        found.append(Rehearsal(stack, *machine, row["status"], row["date"], row.get("detail", "")))
    return found


@functools.cache
def _parse_stack(text: str) -> Stack:
    """Return the stack that a row names. It is cached, since a stack is rehearsed for many machines."""
    version, python, cuda, cudnn = text.split()
    return Stack(version, numbers(python), numbers(cuda), numbers(cudnn), "pypi")


def by_release_and_gpu(rehearsals: Iterable[Rehearsal]) -> Rehearsals:
    grouped = defaultdict(list)
    for rehearsal in sorted(rehearsals, key=lambda each: each.driver_cuda):
        grouped[rehearsal.stack.release[:2], rehearsal.capability].append(rehearsal)
    return dict(grouped)


def write_rehearsals(path: Path, rehearsals: Iterable[Rehearsal]) -> None:
    """Write one rehearsal a line, so that a new one is a small diff."""
    lines = []
    for each in sorted(rehearsals, key=lambda each: each.key):
        stack = each.stack
        row = {
            "stack": " ".join([stack.tensorflow, show(stack.python), show(stack.cuda), show(stack.cudnn)]),
            "gpu": show(each.capability),
            "driver_cuda": show(each.driver_cuda),
            "status": each.status,
            "date": each.date,
            "detail": each.detail,
        }
        lines.append(json.dumps({name: value for name, value in row.items() if value}))
    files.write_atomically(path, '{"version": 1, "rehearsals": [\n' + ",\n".join(lines) + "\n]}\n")
