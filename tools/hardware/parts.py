"""What each part of the test hands back."""

from typing import NamedTuple

from envbuilder.model.documents import Json
from envbuilder.model.steps import Step
from envbuilder.system import processes

_LINES_QUOTED = 3


class Part(NamedTuple):
    """A part's checks, and the raw facts that they were drawn from."""

    checks: list[Step]
    facts: Json

    @property
    def has_failed(self) -> bool:
        return any(check.status == "failed" for check in self.checks)

    def to_json(self) -> Json:
        return {"checks": [check.to_json() for check in self.checks], **self.facts}


def check(name: str, holds: bool, detail: str) -> Step:
    return Step(name, "passed" if holds else "failed", detail)


def skip(name: str, why: str) -> Step:
    return Step(name, "skipped", why)


def ending(done: processes.Completed) -> str:
    """Return how a child ended, as words that follow its name, with the last of its errors."""
    how = "gave no answer in time" if done.status is None else processes.describe_exit(done.status)
    last_words = " ".join(done.errors.strip().splitlines()[-_LINES_QUOTED:])
    return f"{how}: {last_words}" if last_words else how
