"""Join the probe's modules into one program, for a Python that has no envbuilder and may be on another machine."""

import functools
from pathlib import Path

from envbuilder.frameworks.jax import probe as jax_probe
from envbuilder.frameworks.probing import arithmetic, driver, libraries, main, protocol, steps
from envbuilder.frameworks.tensorflow import probe as tensorflow_probe
from envbuilder.frameworks.torch import probe as torch_probe

# Each comes after those that it imports.
MODULES = (protocol, arithmetic, driver, libraries, steps, tensorflow_probe, torch_probe, jax_probe, main)

# A numpy.py in the working directory is not the environment's fault. Python takes a module from sys.modules without
# looking for its package.
_LOADER = """\
import sys
sys.path[:] = filter(None, sys.path)
for name, source in {sources!a}:
    sys.modules[name] = type(sys)(name)
    exec(compile(source, name, "exec"), vars(sys.modules[name]))
"""


@functools.cache
def definitions() -> str:
    """Return a program that makes the probe's modules importable."""
    sources = [(module.__name__, Path(str(module.__file__)).read_text(encoding="utf-8")) for module in MODULES]
    return _LOADER.format(sources=sources)


def whole_program() -> str:
    """Return the probe, which `python - REQUEST` reads from its standard input."""
    return f"{definitions()}from {main.__name__} import start\nstart()\n"
