"""Build, lock and verify a TensorFlow environment that suits your NVIDIA GPU.

The names in `__all__` are the public API (docs/python-api.md). They load on first use, to keep the command fast.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from envbuilder.api import EnvbuilderError, Finding, InputError, check, create, describe, detect, plan

__version__ = "0.1.0"
__all__ = ["EnvbuilderError", "Finding", "InputError", "check", "create", "describe", "detect", "plan"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'envbuilder' has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module("envbuilder.api"), name)
