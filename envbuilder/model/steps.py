"""One step of a verification, such as the convolution, and how it ended."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from envbuilder.model.documents import Json

StepStatus = Literal["passed", "failed", "warning", "skipped"]
_WORST_FIRST: tuple[StepStatus, ...] = ("failed", "warning", "passed", "skipped")
# The step that imports the packages that the user named. It follows the framework's steps, and never fails a build.
IMPORTS = "imports"
IMPORT_FAILED = "package-import-failed"  # the code of its warnings


class Step(NamedTuple):
    """A step's name and outcome."""

    name: str
    status: StepStatus
    detail: str = ""

    @classmethod
    def from_json(cls, stored: Json) -> Step:
        return cls(stored["name"], stored["status"], stored["detail"])

    def to_json(self) -> Json:
        return self._asdict()


def worst_of(steps: Iterable[Step]) -> Step:
    """Return the step that ended worst. One that was skipped says least."""
    return min(steps, key=lambda step: _WORST_FIRST.index(step.status))
