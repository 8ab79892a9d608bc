"""What the local registry offers.

The packages have the real ones' names and versions and almost no content. Its `python` is this interpreter in a
virtual environment's clothes, and its `tensorflow` does not work: see working.py for one that does.
"""

import random
import sys
from pathlib import Path

from envbuilder.frameworks.builds import declared_bounds
from envbuilder.frameworks.catalog import load_catalog, packaged_scans
from envbuilder.model.versions import numbers
from tests.support.registry import PYTHON, Registry

CUBLAS = "nvidia_cublas_cu12-12.9.3.13-py3-none-any.whl"  # the download that tests watch and spoil
_CUBLAS, _CUBLAS_FILE = ("nvidia-cublas-cu12", "12.9.3.13"), "nvidia/cublas/lib/libcublas.so.12"
_RELEASES = ((2, 10), (2, 11), (2, 21), (2, 22))
# What a current machine gets. Tests name it so, and need no change when the catalogue gains a patch.
NEWEST_RELEASE = max((row["version"] for row in packaged_scans().builds), key=numbers)


def python_files():
    """The content of a `python` package that runs."""
    base = Path(sys._base_executable).resolve()
    return {
        "bin/python": base.read_bytes(),
        "pyvenv.cfg": f"home = {base.parent}\ninclude-system-site-packages = false\n",
        f"lib/python{PYTHON}/site-packages/README.txt": "packages go here",
    }


def enlarge_cublas(registry):
    """Make CUBLAS 6 MB, so that a lock records its size and its download has several chunks."""
    registry.replace_wheel(*_CUBLAS, content={_CUBLAS_FILE: random.Random(0).randbytes(6_000_000)})


def standard():
    """Enough for the wheels recipe of 2.22 and 2.21, and the classic one of 2.10 and 2.11 on Linux and Windows."""
    registry, catalog = Registry(), load_catalog()
    for subdir in ("linux-64", "win-64"):
        for version in {PYTHON, "3.10", "3.13"}:
            usable = (version, subdir) == (PYTHON, "linux-64")
            registry.add_conda("python", f"{version}.1", subdir, content=python_files() if usable else None)
        registry.add_conda("pip", "25.0", subdir, ["python"])
        windows = subdir == "win-64"
        toolkit = ["Library/bin/cudart64_110.dll"] if windows else ["lib/libcudart.so.11.0", "lib/libssl.so.3"]
        registry.add_conda("cudatoolkit", "11.2.2", subdir, content=dict.fromkeys(toolkit, "library"))
        for version in ("8.1.0.77", "8.9.7.29"):
            library = "Library/bin/cudnn64_8.dll" if windows else "lib/libcudnn.so.8"
            registry.add_conda("cudnn", version, subdir, ["cudatoolkit 11.*"], {library: "library"})
    registry.add_conda("vs2015_runtime", "14.44", "win-64")
    script = "export TOOL_HOME=$CONDA_PREFIX/share\n"
    registry.add_conda("tool", "1.0", content={"etc/conda/activate.d/tool.sh": script, "share/tool.txt": "sound"})
    registry.add_conda("gpu-tool", "1.0", "linux-64", ["cudnn"])
    registry.add_conda("six", "1.16", "linux-64", ["python"])
    for build in catalog.of("tensorflow").builds:
        if (build.source, build.platform) == ("pypi", "linux-64") and build.minor in _RELEASES:
            cuda = [line for line in build.requires if "and-cuda" in line]
            requires = ["numpy>=1.20", "six", "colorama; sys_platform == 'win32'", *cuda]
            content = {"tensorflow/__init__.py": "raise ImportError('this stand-in does not work')\n"}
            registry.add_wheel("tensorflow", build.version, requires, content)
    newest = next(build for build in catalog.of("tensorflow").builds if build.platform == "linux-64")
    versions = {"cudnn": ["9.10.2.21", "9.29.0.40"], "cuda-nvcc": ["12.9.86"], "cuda-runtime": ["12.9.79"]}
    for name, specifier in declared_bounds(newest).items():
        short = name.removeprefix("nvidia-").removesuffix("-cu12")
        if name.startswith("nvidia-") and short != "cublas":
            content = {f"nvidia/{short}/lib/lib{short}.so.9": "library", "nvidia/__init__.py": f"# {short}"}
            content |= {"nvidia/cuda_nvcc/bin/ptxas": "tool"} if short == "cuda-nvcc" else {}
            for version in versions.get(short, [specifier.partition(">=")[2].partition(",")[0]]):
                registry.add_wheel(name, version, content=content)
    registry.add_wheel(*_CUBLAS, content={_CUBLAS_FILE: "library"})
    for name, version in (
        *(("numpy", "1.26.4"), ("numpy", "2.2.0"), ("six", "1.16"), ("colorama", "0.4"), ("setuptools", "70.0")),
        *(("pandas", "2.0"), ("ipykernel", "6.0"), ("tensorflow-cpu", "2.22.0"), ("nvidia-cuda-nvcc-cu11", "11.8.89")),
        ("nvidia-cudnn-cu13", "9.20.0"),
    ):
        registry.add_wheel(name, version)
    registry.add_wheel("wants-cpu", "1.0", ["tensorflow-cpu"])
    registry.add_wheel("wants-old-tf", "1.0", ["tensorflow<2.12"])
    registry.add_wheel("wants-other-cudnn", "1.0", ["nvidia-cudnn-cu12==9.29.0.40"])
    registry.add_wheel("wants-cuda-13", "1.0", ["nvidia-cudnn-cu13"])
    return registry


def later_release(minors=0, patches=0):
    """A release that the catalogue lacks: so many minors or patches after its newest."""
    major, minor, patch = numbers(NEWEST_RELEASE)
    return f"{major}.{minor + minors}.0" if minors else f"{major}.{minor}.{patch + patches}"
