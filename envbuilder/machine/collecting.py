"""Run the probe on this machine. This is loaded before the command is, so it imports little."""

import importlib.util
import os
import sys

from envbuilder.machine import probe
from envbuilder.model.documents import Json


def collect_readings(python: str = sys.executable, variables: dict[str, str] | None = None) -> Json:
    """Return the probe's raw readings, as `python` gets them with these variables. It ends within a time limit."""
    return probe.collect(os.path.dirname(pynvml_path()), python, variables)


def pynvml_path() -> str:
    """Return the file of nvidia-ml-py, without the cost of importing it; empty if it is not installed."""
    spec = importlib.util.find_spec("pynvml")
    return spec.origin if spec and spec.origin else ""
