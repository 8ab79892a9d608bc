"""The names of CUDA's libraries and of their files. No other module lists them."""

import re

from envbuilder.model.kinds import LibraryKind, System
from envbuilder.model.versions import Numbers, show

# The variable that says which GPUs a program may use, and its value for none.
VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"
NO_DEVICES = "-1"

# A framework opens all of these, and cuDNN, before it uses a GPU.
TOOLKIT_LIBRARIES = ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse")
NEEDED_LIBRARIES = (*TOOLKIT_LIBRARIES, "cudnn")
# These are opened by the libraries above, or once a program compiles or uses several GPUs.
HELPER_LIBRARIES = ("nccl", "nvrtc", "nvJitLink")
# A program runs without these, unless it profiles or shares memory between GPUs.
OPTIONAL_LIBRARIES = ("cupti", "nvToolsExt", "nvperf", "nvshmem")
# All that an environment may hold. The driver's own library is never one of them.
ALL_LIBRARIES = (*NEEDED_LIBRARIES, *HELPER_LIBRARIES, *OPTIONAL_LIBRARIES)
DRIVER_FILES = {"linux": "libcuda.so.1", "windows": "nvcuda.dll"}
# The parts of the driver that are opened by name: by a framework, or by the first of them.
LINUX_DRIVER_LIBRARIES = ("libcuda.so.1", "libnvidia-ml.so.1", "libnvidia-ptxjitcompiler.so.1", "libnvidia-nvvm.so.4")
ZLIB_DLL = "zlibwapi.dll"
FIRST_CUDNN_WITH_ZLIB = (8, 3)

# The one file of each library whose GPU code speaks for all of it. cuDNN's other files keep code for GPUs that it
# has dropped.
CORE_FILES: dict[LibraryKind, str] = {
    "cudnn": r"(^|/)(libcudnn(_ops(_infer)?)?\.so[.\d]*|cudnn(_ops(_infer)?)?64_\d+\.dll)$",
    "cublas": r"(^|/)(libcublas\.so[.\d]*|cublas64_\d+\.dll)$",
}

# The libraries that have been cuDNN's core file, the newest first.
CUDNN_CORES = ("cudnn_ops", "cudnn_ops_infer", "cudnn")

# The parts that each major of cuDNN opens for a convolution.
_CUDNN_PARTS = {8: ("ops_infer", "cnn_infer", "ops_train", "cnn_train"), 9: ("graph", "ops", "cnn")}

# From each CUDA release on, the version in the file name of each of TOOLKIT_LIBRARIES. None is the release's own
# number. Read from the toolkits.
_FILE_VERSIONS: dict[Numbers, tuple[str | None, ...]] = {
    (1, 0): (None, None, None, None, None, None),
    (10, 1): (None, "10", "10", "10", "10", "10"),
    (11, 0): ("11.0", "11", "10", "10", "10", "11"),
    (11, 1): ("11.0", "11", "10", "10", "11", "11"),
    (12, 0): ("12", "12", "11", "10", "11", "12"),
    (13, 0): ("13", "13", "12", "10", "12", "12"),
}

_LIBRARY_FILE = rf"(?:lib)?({'|'.join(NEEDED_LIBRARIES + HELPER_LIBRARIES).lower()}|cublaslt|cudnn\w*?)(?:\.so|64_)"
_LINKED_LIBRARIES = ("cuda", "nvcuda", *TOOLKIT_LIBRARIES, "cublasLt", r"cudnn\w*", *HELPER_LIBRARIES, "cupti")
_LINKED_FILE = rf"(?:lib)?(?:{'|'.join(_LINKED_LIBRARIES)})(?:\.|64_)"


def file_versions(cuda: Numbers) -> dict[str, str]:
    """Return the version that this CUDA release puts in the file name of each toolkit library."""
    release = (*cuda, 0)[:2]
    since = max((first for first in _FILE_VERSIONS if first <= release), default=min(_FILE_VERSIONS))
    own_number = show(cuda[:2])
    return {name: version or own_number for name, version in zip(TOOLKIT_LIBRARIES, _FILE_VERSIONS[since], strict=True)}


def file_name(library: str, version: str, system: System | None) -> str:
    """Return a name such as libcudart.so.11.0, or cudart64_110.dll on Windows."""
    if system == "windows":
        return f"{library}64_{version.replace('.', '')}.dll"
    return f"lib{library}.so.{version}"


def library_files(cuda: Numbers, cudnn: Numbers, system: System | None) -> dict[str, str]:
    """Return the file that is opened for each library on the way to a convolution. An empty version gives none."""
    versions = file_versions(cuda) if cuda else {}
    if cudnn:
        major = cudnn[0]
        versions["cudnn"] = str(major)
        for part in _CUDNN_PARTS.get(major, ()):
            versions[f"cudnn_{part}"] = str(major)
    return {library: file_name(library, version, system) for library, version in versions.items()}


def library_of_file(name: str) -> str | None:
    """Return cudart for libcudart.so.11.0 or cudart64_110.dll; None if no program needs such a CUDA library."""
    found = re.match(_LIBRARY_FILE, name.lower())
    return found[1] if found else None


def is_cuda_file(name: str) -> bool:
    """Return whether a file that a binary links to is the driver's library or one of CUDA's."""
    return re.match(_LINKED_FILE, name) is not None


def is_driver_or_nccl(name: str) -> bool:
    """Return whether a file is one that neither the toolkit nor cuDNN brings."""
    return name.startswith(("libcuda.", "nvcuda", "libnccl"))


def version_in_suffix(suffix: str) -> str:
    """Return the CUDA version that ends a library's name: "64_112" is 11.2, "64_90" is 9.0, and "10.1" is itself."""
    digits = suffix.removeprefix("64_")
    if suffix.startswith("64_") and len(digits) > 1:
        return f"{digits[:-1]}.{digits[-1]}"
    return suffix


def needs_zlibwapi(cudnn: Numbers) -> bool:
    """Return whether this cuDNN loads zlibwapi.dll on Windows."""
    return FIRST_CUDNN_WITH_ZLIB <= cudnn < (9, 2)
