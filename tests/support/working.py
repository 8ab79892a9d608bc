"""A registry whose stand-in TensorFlow passes verification, so that what follows a success can be tested."""

import importlib.util
import subprocess
import venv
from pathlib import Path

from envbuilder.cuda.names import library_files
from envbuilder.frameworks.catalog import load_catalog
from tests.support import stand_ins
from tests.support.files import write_files
from tests.support.packages import NEWEST_RELEASE
from tests.support.registry import Registry

_NUMPY = Path(importlib.util.find_spec("numpy").origin).parent
VARIABLES = {"STAND_IN_SITE": str(_NUMPY.parent), "OPENBLAS_NUM_THREADS": "1"}
_CUDNN_VERSION = "unsigned long cudnnGetVersion(void) {{ return {0} * 10000 + {1} * 100 + {2}; }}"
_PROPERTY = (
    "int {stem}GetProperty(int part, int *value) {{ *value = part == 0 ? {0} : part == 1 ? {1} : {2}; return 0; }}"
)


def library_with_version(stem, version, folder, *options):
    """A shared library that answers for its version, as the real one does."""
    source = (_CUDNN_VERSION if stem == "cudnn" else _PROPERTY).format(*version.split("."), stem=stem)
    small = ["-nostdlib", "-s", "-Wl,-z,noseparate-code,-z,norelro,--build-id=none"]
    command = ["cc", "-shared", "-fPIC", *small, *options, "-xc", "-", "-o", folder / "library.so"]
    subprocess.run(command, input=source, text=True, check=True)
    return (folder / "library.so").read_bytes()


def offer_stand_in(registry, version, more_files=None):
    """Offer the TensorFlow that computes as `version`, with the CUDA extra of the newest release."""
    build = next(build for build in load_catalog().of("tensorflow").builds if build.platform == "linux-64")
    requires = ["numpy>=1.20", "six", *(line for line in build.requires if "and-cuda" in line)]
    registry.replace_wheel("tensorflow", version, requires, tensorflow_files() | (more_files or {}))


def tensorflow_files():
    return stand_ins.files_of("tensorflow")


def venv_with(folder, *frameworks):
    """Make a venv that holds these stand-ins and the real NumPy, and return its site-packages."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for name in ("numpy", "numpy.libs"):
        (site / name).symlink_to(_NUMPY.with_name(name))
    for framework in frameworks:
        write_files(site, stand_ins.files_of(framework))
    return site


def working(standard, scratch):
    """`standard`, with a TensorFlow 2.22 that computes and with CUDA libraries that load."""
    registry = Registry(standard)
    offer_stand_in(registry, NEWEST_RELEASE)

    files = library_files((12, 9), (9,), "linux")
    for stem in {name.partition("_")[0] for name in files}:
        package = "cuda-runtime" if stem == "cudart" else stem
        own = [file for name, file in files.items() if name.partition("_")[0] == stem]
        for wheel in list(registry.wheels[f"nvidia-{package}-cu12"]):
            version = wheel.split("-")[1]
            library = library_with_version(stem, version, scratch)
            content = {f"nvidia/{package}/lib/{file}": library for file in own}
            registry.replace_wheel(f"nvidia-{package}-cu12", version, content=content)
    return registry
