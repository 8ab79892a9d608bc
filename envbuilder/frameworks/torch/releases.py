"""The releases at which what PyTorch needs of its system changed."""

from envbuilder.model.versions import Numbers, numbers

_FIRST_NEEDING_MACOS_14 = (2, 12)


def macos_needed_by(version: str) -> Numbers:
    """Return the macOS that a release's wheels need, where that is later than uv assumes; else it is empty."""
    return (14, 0) if numbers(version) >= _FIRST_NEEDING_MACOS_14 else ()
