"""The GPUs that a build is verified on, and how each is given to a process of its own."""

import functools
import os
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from envbuilder.cuda.names import VISIBLE_DEVICES
from envbuilder.frameworks.tensorflow.devices import is_passed_over
from envbuilder.machine import live
from envbuilder.machine.model import Gpu
from envbuilder.machine.source import MachineSource
from envbuilder.model.kinds import Framework

_CHOOSING_VARIABLES = (VISIBLE_DEVICES, "CUDA_DEVICE_ORDER")


class Slot(NamedTuple):
    """A GPU, and its place among those that CUDA lists. A second job on a cluster may get other cards of the kind."""

    position: int
    gpu: Gpu
    # Its entry in CUDA_VISIBLE_DEVICES here. A lone GPU has none, which spares a MIG instance from being named.
    entry: str | None = None

    @property
    def label(self) -> str:
        return f"GPU:{self.position}"

    def variables(self) -> dict[str, str]:
        """Return what makes this the only GPU of a process that is started from here."""
        return {} if self.entry is None else {VISIBLE_DEVICES: self.entry}


def slots_of(source: MachineSource, variables: Mapping[str, str], frameworks: Collection[Framework]) -> list[Slot]:
    """Return the GPUs that a project's programs use on the source's machine. Its own `variables` may choose them."""
    choosing = {name: value for name, value in variables.items() if name in _CHOOSING_VARIABLES}
    is_chosen_by_project = not source.via and not choosing.items() <= os.environ.items()
    gpus = _gpus_under(tuple(choosing.items())) if is_chosen_by_project else source.execution_host.gpus
    slots = every_slot(gpus, (os.environ | choosing).get(VISIBLE_DEVICES))
    return [slot for slot in slots if "tensorflow" not in frameworks or not is_passed_over(slot.gpu, gpus)]


def every_slot(gpus: Sequence[Gpu], visible: str | None) -> list[Slot]:
    """Return a slot for each of the GPUs that CUDA lists under this value of CUDA_VISIBLE_DEVICES."""
    if len(gpus) == 1:
        return [Slot(0, gpus[0])]
    entries = visible.replace(" ", "").split(",") if visible else []
    return [
        Slot(position, gpu, entries[position] if position < len(entries) else str(position))
        for position, gpu in enumerate(gpus)
    ]


@functools.cache
def _gpus_under(variables: tuple[tuple[str, str], ...]) -> tuple[Gpu, ...]:
    return live.detect(variables=os.environ | dict(variables)).gpus
