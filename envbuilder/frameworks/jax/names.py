"""The names under which JAX is published. No other module lists them. All are in normalised form."""

import re

from envbuilder.model.kinds import TITLES, Framework

FRAMEWORK: Framework = "jax"
TITLE = TITLES[FRAMEWORK]
PACKAGE = "jax"
BINARY_PACKAGE = "jaxlib"  # it runs on the CPU alone
PACKAGES = (PACKAGE, BINARY_PACKAGE)

ANY_PLUGIN = r"jax-cuda\d+-(?:plugin|pjrt)"
_PLUGIN = r"jax-cuda(?P<major>\d+)-(?:plugin|pjrt)"


def plugin_packages(cuda_major: int) -> tuple[str, str]:
    """Return the two packages that hold the GPU code for a major of CUDA. The first brings the second."""
    return f"jax-cuda{cuda_major}-plugin", f"jax-cuda{cuda_major}-pjrt"


def cuda_major_of_plugin(name: str) -> int | None:
    """Return 12 for either package of the plugin for CUDA 12; None for any other package."""
    found = re.fullmatch(_PLUGIN, name)
    return int(found["major"]) if found else None
