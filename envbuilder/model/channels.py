"""Tell conda-forge from other channels. What the catalogue knows of conda's builds is true of conda-forge's alone."""

import re
from collections.abc import Iterable
from typing import Literal

# "unknown" is for a package that may be conda-forge's or another channel's.
Channel = Literal["conda-forge", "other", "unknown"]

# Its name, a part of an address, or the end of the variable that stands for it in a portable lock.
_CONDA_FORGE = r"(?i)(^|/)conda-forge(/|$)|_CHANNEL_CONDA_FORGE\b"
_NO_CHANNEL = "nodefaults"  # in a file's list, it only keeps Anaconda's out


def channel_among(names: Iterable[str]) -> Channel:
    """Return the channel of a package that comes from one of these. Each is a name or an address, or is empty."""
    are_conda_forge = {bool(re.search(_CONDA_FORGE, name)) for name in names if name not in ("", _NO_CHANNEL)}
    if len(are_conda_forge) != 1:
        return "unknown"
    return "conda-forge" if are_conda_forge.pop() else "other"
