"""Where CUDA's parts lie once they are installed."""

import re
from pathlib import Path

from envbuilder.cuda.names import ALL_LIBRARIES, HELPER_LIBRARIES, NEEDED_LIBRARIES

# Where the driver keeps the GPU code that it has compiled, and the variable that moves it.
DEFAULT_JIT_CACHE = "~/.nv/ComputeCache"
JIT_CACHE_VARIABLE = "CUDA_CACHE_PATH"

_SHARED_LIBRARY = rf"lib({'|'.join(ALL_LIBRARIES)}).*\.so"
_OPENED_BY_NAME = (*NEEDED_LIBRARIES, *HELPER_LIBRARIES, "cublasLt", r"cudnn_\w+", "nvrtc-builtins", "cupti")


def is_opened_by_name(file_name: str) -> bool:
    """Return whether a framework, or a library that it uses, may have Linux's loader search for this file."""
    return re.fullmatch(rf"lib({'|'.join(_OPENED_BY_NAME)})\.so[.\d]*", file_name) is not None


def wheel_roots(site_packages: Path) -> list[Path]:
    """Return the folder of each of NVIDIA's wheels. Each is laid out like a prefix, with lib/ and bin/."""
    return sorted(site_packages.glob("nvidia/*"))


def shared_libraries_in(folder: Path) -> list[Path]:
    """Return the files of CUDA's libraries in a folder on Linux, which need not exist."""
    if not folder.is_dir():
        return []
    return [path for path in folder.iterdir() if re.match(_SHARED_LIBRARY, path.name)]
