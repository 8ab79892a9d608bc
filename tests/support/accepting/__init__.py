"""Build the driver that accepts work, and put it under a real framework. library.c says what it does."""

import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from uv import find_uv_bin

_SOURCE = Path(__file__).with_name("library.c")
_NAMES = ("libcuda.so.1", "libnvidia-ml.so.1", "libcuda.so")  # cuDNN 8.5 asks for the last
# The first two have the runtime's headers, and the last the list of the driver's functions.
_HEADER_WHEELS = ("nvidia-cuda-runtime-cu12==12.9.79", "nvidia-cuda-nvcc-cu12==12.9.86", "nvidia-cuda-runtime==13.5.76")
_TAKEN_OVER = r"lib(cudart|cudnn|cublas|cublasLt)(-\w+)?\.so"
_ONLY_DESCRIBES = (
    r"Get(Cudart)?Version|GetProperty|GetError|GetStatus|GetLastErrorString|VersionCheck"  # as in library.c
)
PTXAS = "wheels/nvidia/cuda_nvcc/bin/ptxas"  # within the folder that `build` fills


def unpack_wheels(folder: Path, *requirements: str) -> Path:
    """Install some of NVIDIA's wheels from PyPI into a folder, and return their `nvidia` package."""
    command = [find_uv_bin(), "pip", "install", "--quiet", "--no-deps", f"--python={sys.executable}"]
    subprocess.run([*command, f"--target={folder}", *requirements], check=True)
    return folder / "nvidia"


def _entry_points(typedefs: str) -> str:
    """Return C rows that give the release of each function. The second revision of cuX is called cuX_v2."""
    revisions = defaultdict(set)
    for name, cuda in re.findall(r"\*PFN_(cu\w+)_v(\d+)\)", typedefs):
        revisions[name].add(int(cuda))
    rows = []
    for name, releases in revisions.items():
        for revision, cuda in enumerate(sorted(releases), start=1):
            suffix = f"_v{revision}" if revision > 1 else ""
            rows.append(f'{{"{name}{suffix}", {cuda}}},\n')
    return "".join(rows)


def build(folder: Path) -> Path:
    """Build the library under each of its names in `folder`, and return that."""
    nvidia = unpack_wheels(folder / "wheels", *_HEADER_WHEELS)
    (folder / "entry_points.inc").write_text(_entry_points((nvidia / "cu13/include/cudaTypedefs.h").read_text()))
    includes = [f"-I{path}" for path in (folder, nvidia / "cuda_runtime/include", nvidia / "cuda_nvcc/include")]
    first, *others = (folder / name for name in _NAMES)
    options = ["-shared", "-fPIC", "-O2", "-w", "-Wl,-Bsymbolic"]
    subprocess.run(["cc", *options, *includes, "-o", first, _SOURCE, "-ldl"], check=True)
    for link in others:
        link.unlink(missing_ok=True)
        link.symlink_to(first.name)
    return folder


def build_for_linkers(folder: Path, libraries: Iterable[Path]) -> Path:
    """Build a library with an idle function for each of these libraries' own, and return its file.

    PyTorch links to CUDA's libraries, and so never asks `dlsym`. This is preloaded after the driver, whose functions win.
    """
    taken_over = [path for path in libraries if re.match(_TAKEN_OVER, path.name)]
    symbols = subprocess.run(["nm", "-D", "--defined-only", *taken_over], capture_output=True, text=True, check=True)
    names = set(re.findall(r" T ((?:__cuda|cuda|cudnn|cublas)\w+)", symbols.stdout))
    source = "int idle_call(const char *, void **);\n" + "".join(
        f'int {name}(void **first) {{ return idle_call("{name}", first); }}\n'
        for name in sorted(names)
        if not re.search(_ONLY_DESCRIBES, name)
    )
    built = folder / "linked.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", built], input=source, text=True, check=True)
    return built


def variables(folder: Path, runtime: tuple[int, ...], base: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Return the variables that put the built driver under an environment whose CUDA is `runtime`."""
    search_path = filter(None, [str(folder), base.get("LD_LIBRARY_PATH")])
    return {
        "LD_PRELOAD": str(folder / _NAMES[0]),
        "LD_LIBRARY_PATH": ":".join(search_path),
        "SIM_RUNTIME": str(version_number(runtime)),
    }


def version_number(cuda: tuple[int, ...]) -> int:
    """Return a CUDA version as the driver counts it: 12.4 is 12040."""
    major, minor, *_ = cuda
    return 1000 * major + 10 * minor
