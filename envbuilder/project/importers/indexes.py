"""Tell PyTorch's and JAX's own indexes, which only choose a build, from those that a project needs."""

import re
from typing import NamedTuple

from envbuilder.frameworks.jax import in_projects as of_jax
from envbuilder.frameworks.torch import in_projects as of_torch
from envbuilder.frameworks.torch.names import INDEX
from envbuilder.model.kinds import Framework


class OwnIndex(NamedTuple):
    """A framework's own index, or a mirror of it, as a file names it."""

    framework: Framework
    ending: str  # of its address, which holds no login
    variant: str = ""  # the one kind of build that it has, such as cu118 or cpu
    replaces_pypi: bool = False


def own_index_at(address: str, replaces_pypi: bool = False) -> OwnIndex | None:
    """Return the framework's index that an address is laid out like; None for any other address."""
    address = address.strip("= \t'\"")
    torchs = re.search(of_torch.OWN_INDEX, address.removesuffix("/") + "/") or re.search(of_torch.OWN_INDEX, address)
    if torchs and (torchs["variant"] or INDEX in address or "torch_" in torchs[0]):
        return OwnIndex("torch", torchs[0].removesuffix("/"), torchs["variant"] or "", replaces_pypi)
    jaxs = re.search(of_jax.OWN_INDEX, address)
    return OwnIndex("jax", jaxs[0]) if jaxs else None
