"""Whether a binary's code runs on a GPU.

SASS is machine code, and runs on GPUs of its own major. PTX is compiled by the driver, for any later GPU.
"""

import functools
from typing import Literal

from envbuilder.catalog.model import GpuCode
from envbuilder.machine import drivers
from envbuilder.model.versions import Numbers, show

# "native": it has SASS for the GPU. "jit": it has only PTX. "too-old" and "too-new" say what the GPU is.
Support = Literal["native", "jit", "too-old", "too-new"]


@functools.lru_cache(maxsize=8192)
def support(code: GpuCode, gpu: Numbers) -> Support:
    """Return how `code` runs on a GPU of this compute capability."""
    if any(_sass_runs(architecture, gpu) for architecture in code.sass):
        return "native"
    if any(_ptx_runs(architecture, gpu) for architecture in code.ptx):
        return "jit"
    is_newer_than_all = all(capability_of_architecture(architecture) < gpu for architecture in code.sass + code.ptx)
    return "too-new" if is_newer_than_all else "too-old"


@functools.cache
def capability_of_architecture(architecture: str) -> Numbers:
    """Return (8, 6) for "86", and (9, 0) for "90a"."""
    return divmod(int(architecture.rstrip("af")), 10)


def _sass_runs(architecture: str, gpu: Numbers) -> bool:
    made_for = capability_of_architecture(architecture)
    if architecture.endswith("a"):  # that GPU alone
        return gpu == made_for
    return gpu >= made_for and gpu[0] == made_for[0]


def _ptx_runs(architecture: str, gpu: Numbers) -> bool:
    if architecture.endswith(("a", "f")):  # as narrow as SASS
        return _sass_runs(architecture, gpu)
    return gpu >= capability_of_architecture(architecture)


@functools.lru_cache(maxsize=256)
def gpus_served_by(code: GpuCode, but_not: Numbers | None = None) -> str:
    """Name the GPUs that `code` runs on natively, as in "Pascal to Hopper GPUs".

    `but_not` is a capability that it does not serve, which is named as an exception if its generation is among them.
    """
    generations = drivers.generations()
    served = {generation.name for generation in generations if support(code, generation.first_capability) == "native"}
    served |= {drivers.generation(capability_of_architecture(architecture)).name for architecture in code.sass}
    every_name = list(dict.fromkeys(generation.name for generation in generations))
    names = [name for name in every_name if name in served]
    if not names:
        return "no GPU without compiling"
    has_gaps = every_name.index(names[-1]) - every_name.index(names[0]) >= len(names)
    if len(names) > 2 and not has_gaps:
        listed = f"{names[0]} to {names[-1]}"
    else:
        listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    if but_not and drivers.generation(but_not).name in served:
        return f"{listed} GPUs, but not for compute capability {show(but_not)}"
    return f"{listed} GPUs"


def has_code_for(code: GpuCode | None) -> str:
    """Return the reason for a pin on a binary with this code."""
    return f"has code for {gpus_served_by(code or GpuCode())}"
