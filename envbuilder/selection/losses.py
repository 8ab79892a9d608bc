"""Why each newer release lost, and what would let it win. This is what `plan --why` shows."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from envbuilder.catalog.model import Catalog
from envbuilder.machine.model import Machine
from envbuilder.model.codes import Cause
from envbuilder.model.documents import Json
from envbuilder.model.findings import Finding, RawFact, errors_in, warnings_in
from envbuilder.model.versions import Driver
from envbuilder.selection.advice import driver_for_all, with_any_driver
from envbuilder.selection.candidates import Release
from envbuilder.selection.choose import Attempt, try_release
from envbuilder.selection.companions import warnings_about
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.plans import Contest

_WRONG_GPU: tuple[Cause, ...] = ("gpu-too-old", "gpu-too-new")


class Loss(NamedTuple):
    """One release that would have been preferred."""

    release: Release
    code: str  # of the finding that decided; empty if none did
    reason: str
    unlock: str  # what would let it win; empty if nothing would
    driver: Driver | None = None  # the driver that would, if one would
    facts: str = ""  # the GPU code of the binary that was judged

    def to_json(self) -> Json:
        return {
            "build": str(self.release.build),
            "tensorflow": None,
            self.release.build.framework: self.release.version,
            "code": self.code,
            "reason": self.reason,
            "unlock": self.unlock,
        }


def losses_of(contest: Contest, catalog: Catalog) -> list[Loss]:
    """Return a loss for each release that lost the contest, in order of preference."""
    return [_loss(contest.machines, loser, catalog) for loser in contest.losers]


def grouped_by_reason(losses: Sequence[Loss]) -> list[list[Loss]]:
    """Gather neighbouring releases from one source that lost by the same rule."""
    runs = itertools.groupby(losses, key=lambda loss: (loss.release.build.source, loss.code))
    return [list(run) for _, run in runs]


def ways_to_unlock(alike: Sequence[Loss]) -> list[str]:
    """Return what would let releases of one group win: each driver once, with the newest release that it gives."""
    ways: dict[Driver | None, str] = {}
    for loss in alike:
        if loss.unlock:
            ways.setdefault(loss.driver, loss.unlock)
    return list(ways.values())


def _loss(machines: Sequence[Machine], loser: Attempt, catalog: Catalog) -> Loss:
    overrides = list(warnings_about(loser.overridden, loser.release.as_partial()))
    blockers = errors_in(loser.findings) or warnings_in(loser.findings) or overrides
    if blockers:
        # No driver mends a GPU that the build has no code for, so that reason goes first.
        decisive = min(blockers, key=lambda item: item.cause not in _WRONG_GPU)
        loss = Loss(loser.release, decisive.code, decisive.message, unlock="", facts=_raw_code_in(decisive))
    else:
        loss = Loss(loser.release, "", "it is only documented; a build that we scanned is preferred", unlock="")

    if any(item.cause == "driver-too-old" for item in blockers):
        alone = Constraints.only(loser.build.framework)
        updated = try_release(with_any_driver(machines), loser.release, alone, catalog).choice
        driver = driver_for_all(machines, updated.stack, catalog) if updated else None
        unlock = f"driver {driver} or later would give {loser.release.version}" if driver else "no driver would help"
        return loss._replace(unlock=unlock, driver=driver)
    if any(item.cause == "windows-native-unsupported" for item in blockers):
        return loss._replace(unlock="needs WSL2")
    if not errors_in(loser.findings):
        return loss._replace(unlock=f"{loser.build.option} chooses it all the same")
    if any(item.cause in _WRONG_GPU for item in blockers):
        return loss
    return loss._replace(unlock=blockers[0].fix)


def _raw_code_in(item: Finding) -> str:
    return next((line for line in item.evidence if isinstance(line, RawFact)), "")
