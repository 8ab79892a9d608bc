"""Choose what to rehearse: what the rules allow on each kind of GPU, and a sample of what they refuse."""

import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from envbuilder.catalog.model import Catalog
from envbuilder.catalog.rehearsals import Rehearsal
from envbuilder.machine import drivers
from envbuilder.machine.model import NAMELESS, Gpu, Machine
from envbuilder.model.findings import errors_in
from envbuilder.model.stack import Stack
from envbuilder.model.versions import Numbers, show
from envbuilder.selection.candidates import Release, matching_releases
from envbuilder.selection.choose import try_release
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.rules import judge

FIRST_REHEARSED = (2, 4)
KEPLER_TO_HOPPER = [(3, 7), (5, 2), (6, 1), (7, 0), (7, 5), (8, 0), (8, 6), (8, 9), (9, 0)]
BLACKWELL = [(10, 0), (10, 3), (12, 0), (12, 1)]
CAPABILITIES = KEPLER_TO_HOPPER + BLACKWELL
# These errors are about cuDNN's and cuBLAS's own code, which a rehearsal never loads.
_NOT_REHEARSABLE = r"(cudnn|cublas|toolkit)-.*"
# An H100 with driver 535 or 550, as on many hosts. Where the rules refuse these, both are tried.
_COMMON_HOSTS = [((9, 0), (12, 2)), ((9, 0), (12, 4))]


class Trial(NamedTuple):
    """A stack, and a machine to rehearse it on."""

    stack: Stack
    machine: Machine
    errors: tuple[str, ...]  # the codes for which the rules refuse it
    installed_for: Machine  # a machine that the rules give this stack

    @property
    def key(self) -> tuple[Numbers, Numbers, Numbers]:
        """That of its rehearsal."""
        return self.stack.release[:2], *_hardware_of(self.machine)

    def agrees_with(self, rehearsal: Rehearsal) -> bool:
        return rehearsal.stack == self.stack and (rehearsal.status == "failed") == bool(self.errors)

    def __str__(self) -> str:
        capability, _ = _hardware_of(self.machine)
        expected = " ".join(self.errors) or "allowed"
        return f"{self.stack.tensorflow} on {show(capability)} with driver {self.machine.driver} ({expected})"


def _hardware_of(machine: Machine) -> tuple[Numbers, Numbers]:
    """Return the GPU's capability, and the CUDA that the driver is made for."""
    return machine.gpus[0].capability or (), drivers.max_cuda(machine) or ()


def machines_with(capability: Numbers) -> list[Machine]:
    """Return a machine for each driver that knows this GPU, the oldest first."""
    generation = drivers.generation(capability)
    gpu = Gpu(f"{NAMELESS} {show(capability)}", capability)
    machines = []
    for (major, *_), first, _ in drivers.cuda_releases("linux"):
        floor_of_later_minors = drivers.floor((major, 99), "linux")
        driver = max(first, floor_of_later_minors or first)
        if generation.first_driver <= driver.parts[0] < (generation.dropped or sys.maxsize):
            machines.append(Machine("linux", (gpu,), driver))
    return machines


def trials_of(release: Release, catalog: Catalog) -> list[Trial]:
    """Return for each GPU the oldest and the newest driver that are allowed, and then the sample of refusals."""
    allowed: list[Trial] = []
    nearest_refused: list[Machine] = []
    for capability in CAPABILITIES:
        machines = machines_with(capability)
        choices = [(machine, try_release([machine], release, Constraints(), catalog).choice) for machine in machines]
        served = [Trial(choice.stack, machine, (), machine) for machine, choice in choices if choice]
        allowed += dict.fromkeys(served[:1] + served[-1:])
        refused = [machine for machine, choice in choices if not choice]
        nearest_refused += refused[-1:] + [machine for machine in refused if _hardware_of(machine) in _COMMON_HOSTS]
    return [*allowed, *_sample_of_refused(nearest_refused, allowed, catalog)] if allowed else []


def _sample_of_refused(machines: list[Machine], allowed: list[Trial], catalog: Catalog) -> Iterator[Trial]:
    """Yield each GPU that no driver would help, and for the others one machine for each reason."""
    reasons_seen = set()
    for machine in dict.fromkeys(machines):
        on_same_gpu = [trial for trial in allowed if trial.machine.gpus == machine.gpus]
        model = (on_same_gpu or allowed)[-1]
        codes = {item.code for item in errors_in(judge(machine, model.stack.as_partial(), catalog))}
        reasons = frozenset(code for code in codes if not re.fullmatch(_NOT_REHEARSABLE, code))
        is_news = not on_same_gpu or reasons not in reasons_seen or _hardware_of(machine) in _COMMON_HOSTS
        if reasons and is_news:
            reasons_seen.add(reasons)
            yield model._replace(machine=machine, errors=tuple(sorted(codes)))


def every_trial(catalog: Catalog) -> list[Trial]:
    """Return the trials of the last patch of each minor. The one before the newest is first: it is the fallback."""
    releases = matching_releases(catalog, Constraints(f">={show(FIRST_REHEARSED)}", source="pypi"), "linux-64")
    newest, fallback, *others = releases
    return [trial for release in (fallback, newest, *others) for trial in trials_of(release, catalog)]
