"""Stand-ins for the frameworks: as much of each as the probe uses, computed with NumPy.

They list the simulated driver's GPUs, so the real probe passes on them. They show nothing about any real GPU.

STAND_IN_SITE       a folder that holds the real NumPy
STAND_IN_WRONG_ON   a part of a GPU's name; on that GPU the convolution gives wrong numbers

Each module's own docstring has its further variables.
"""

from pathlib import Path

# JAX's plugin, which opens no library here.
_BESIDE = {"jax": {"jax_cuda12_plugin/_versions.py": ""}}


def files_of(framework):
    """The text of each file that a stand-in puts into site-packages."""
    sources = {"__init__.py": f"{framework}.py", "core.py": "core.py"}
    own = {
        f"{framework}/{name}": Path(__file__).with_name(source).read_text(encoding="utf-8")
        for name, source in sources.items()
    }
    return own | _BESIDE.get(framework, {})
