"""Whether a binary's SASS or PTX runs on a GPU."""

from __future__ import annotations

import functools
from typing import Literal

from envbuilder.catalog.model import GpuCode
from envbuilder.model.versions import Numbers

Support = Literal["native", "jit", "too-old", "too-new"]


def capability_of_architecture(architecture: str) -> Numbers:
    return divmod(int(architecture.rstrip("af")), 10)


def _runs(architecture: str, gpu: Numbers, is_ptx: bool) -> bool:
    """Suffix a is that GPU alone; suffix f, like all SASS, stays within the major."""
    made_for = capability_of_architecture(architecture)
    if architecture.endswith("a"):
        return gpu == made_for
    return gpu >= made_for and (gpu[0] == made_for[0] or (is_ptx and not architecture.endswith("f")))


@functools.lru_cache(maxsize=8192)
def support(code: GpuCode, gpu: Numbers) -> Support:
    if any(_runs(architecture, gpu, False) for architecture in code.sass):
        return "native"
    if any(_runs(architecture, gpu, True) for architecture in code.ptx):
        return "jit"
    return "too-new" if all(capability_of_architecture(a) < gpu for a in code.sass + code.ptx) else "too-old"
