"""The names under which PyPI and conda-forge publish CUDA's parts. No other module lists them."""

import re
from collections.abc import Iterable, Mapping

from envbuilder.cuda.names import NEEDED_LIBRARIES, TOOLKIT_LIBRARIES
from envbuilder.model.kinds import LibraryKind
from envbuilder.model.versions import Numbers, numbers

# conda's: the whole toolkit up to CUDA 11, and a marker without files by which the later, separate parts agree.
CONDA_TOOLKIT = "cudatoolkit"
CONDA_MARKER = "cuda-version"
CONDA_COMPILER = "cuda-nvcc"
CONDA_CUBLAS = "libcublas"
CONDA_RUNTIME = "cuda-cudart"
CONDA_CUDNN_LABEL = "cudnn"  # it held the files itself, until they moved to the next
CONDA_CUDNN_CONTENTS = "libcudnn"
CONDA_CUDNN = rf"(?:{CONDA_CUDNN_LABEL}|{CONDA_CUDNN_CONTENTS})"
# NVIDIA's wheels, whose names may end in the CUDA major.
WHEEL_RUNTIME = r"nvidia-cuda-runtime(?:-cu\d+)?"
WHEEL_CUDNN = r"nvidia-cudnn(?:-cu\d+)?"
WHEEL_CUBLAS = r"nvidia-cublas(?:-cu\d+)?"
WHEEL_TOOLKIT = "cuda-toolkit"  # it has no files. Each of its extras pins one part of a CUDA release
_FIRST_WITHOUT_ENDING = 13  # from then on, only the wheels that are no part of the toolkit end in the major
# The runtime and the compiler's parts, whose versions are those of CUDA's own releases.
WHEELS_OF_ONE_RELEASE = r"nvidia-(?:cuda-runtime|cuda-nvcc|nvvm)(?:-cu\d+)?"

# The runtime's packages are not named after its library.
_CONDA_PARTS = "|".join(f"lib{name}" for name in TOOLKIT_LIBRARIES if name != "cudart")
_WHEEL_PARTS = "|".join(name for name in NEEDED_LIBRARIES if name != "cudart")
_CLASSIC = rf"{CONDA_TOOLKIT}|{CONDA_MARKER}|{CONDA_CUDNN}(?:-dev)?"
_CONDA = rf"{_CLASSIC}|{CONDA_TOOLKIT}-dev|cuda(?:-(?:toolkit|runtime|cudart|nvcc|libraries))?|{_CONDA_PARTS}"
_WHEELS = rf"nvidia-(?:{_WHEEL_PARTS}|nccl|nvjitlink|nvshmem|cusparselt|cuda-(?:runtime|nvcc|nvrtc|cupti))(?:-cu\d+)?"
_TOOLKIT_WHEELS = rf"nvidia-(?:{_WHEEL_PARTS}|cufile|nvjitlink|nvtx|nvvm|cuda-(?:runtime|nvcc|nvrtc|cupti|crt|cccl))"


def is_cuda_package(name: str) -> bool:
    """Return whether a package, by its normalised name, is a part of CUDA or cuDNN."""
    return re.fullmatch(f"{_CONDA}|{_WHEELS}", name) is not None


def is_classic_package(name: str) -> bool:
    """Return whether this is one of the conda packages that give CUDA and cuDNN to a build from PyPI."""
    return re.fullmatch(_CLASSIC, name) is not None


def is_nvidia_wheel(name: str) -> bool:
    return name.startswith("nvidia-")


def is_wheel_for(name: str, cuda_major: int) -> bool:
    """Return whether this is one of NVIDIA's wheels for that major of CUDA."""
    if ending := cuda_major_of_wheel(name):
        return is_nvidia_wheel(name) and int(ending) == cuda_major
    return cuda_major >= _FIRST_WITHOUT_ENDING and re.fullmatch(_TOOLKIT_WHEELS, name) is not None


def is_bound_to_cuda(name: str) -> bool:
    """Return whether this is one of NVIDIA's packages whose name or version differs from one CUDA to another."""
    return is_nvidia_wheel(name) or name in (WHEEL_TOOLKIT, "cuda-bindings")


def cudnn_wheel(cuda_major: int) -> str:
    return f"nvidia-cudnn-cu{cuda_major}"


def is_library_wheel(name: str) -> bool:
    """Return whether this is NVIDIA's wheel of cuDNN or of cuBLAS."""
    return re.match(rf"(?:{WHEEL_CUDNN}|{WHEEL_CUBLAS})\b", name) is not None


def is_core_wheel(name: str) -> bool:
    """Return whether this wheel holds the runtime, cuBLAS or cuDNN, of which one copy is enough."""
    return re.match(f"{WHEEL_RUNTIME}|{WHEEL_CUBLAS}|{WHEEL_CUDNN}", name) is not None


def is_core_conda_package(name: str) -> bool:
    """Return whether this conda package brings the runtime, cuBLAS or cuDNN, of which one copy is enough."""
    return name in (CONDA_TOOLKIT, CONDA_RUNTIME, CONDA_CUBLAS, CONDA_CUDNN_LABEL)


def is_library_package(name: str) -> bool:
    """Return whether, by the start of its name, a package holds a library that the catalogue describes."""
    return re.match(rf"{CONDA_TOOLKIT}|(?:nvidia-|lib)?(?:cudnn|cublas)", name) is not None


def library_kind(name: str) -> LibraryKind:
    """Return the library for which such a package is catalogued. A whole toolkit counts as its cuBLAS."""
    return "cudnn" if "cudnn" in name else "cublas"


def cuda_major_of_wheel(name: str) -> str:
    """Return "12" for nvidia-cudnn-cu12; empty for a name without such an ending."""
    ending = re.search(r"-cu(\d+)$", name)
    return ending[1] if ending else ""


def cuda_asked_for(depends: Iterable[str]) -> str:
    """Return the CUDA that a conda package asks for: "10.1", "11" where any 11 will do, or empty."""
    pattern = rf"(?:{CONDA_TOOLKIT}|{CONDA_MARKER}) (?P<or_later>>=)?(?P<major>\d+)(?:\.(?P<minor>\d+))?"
    for spec in sorted(depends, reverse=True):
        if asked := re.match(pattern, spec):
            is_any_minor = asked["minor"] is None or (asked["or_later"] is not None and asked["minor"] == "0")
            return asked["major"] if is_any_minor else f"{asked['major']}.{asked['minor']}"
    return ""


def oldest_cudnn_asked_for(depends: Iterable[str]) -> str:
    """Return the lower bound that a conda package puts on cuDNN; empty if it has none."""
    for spec in depends:
        if asked := re.match(rf"{CONDA_CUDNN_LABEL} >=([\d.]+)", spec):
            return asked[1]
    return ""


def cuda_among(versions: Mapping[str, str]) -> Numbers:
    """Return the CUDA release that a set of packages holds; empty if none says."""
    return _first_version(versions, WHEEL_RUNTIME, CONDA_TOOLKIT, CONDA_MARKER, r"cuda(-cudart|-toolkit)?")[:2]


def cuda_majors_among(versions: Mapping[str, str]) -> set[int]:
    """Return the major of each CUDA runtime that a set of packages holds."""
    runtimes = (name for name in versions if re.fullmatch(f"{WHEEL_RUNTIME}|{CONDA_TOOLKIT}|{CONDA_RUNTIME}", name))
    return {major for name in runtimes for major in numbers(versions[name])[:1]}


def cuda_in_build_string(build: str) -> Numbers:
    """Return the CUDA that a conda build string names, as cuda118 or as cuda11.8; empty if it names none."""
    found = re.search(r"cuda(\d{1,2})\.(\d)", build) or re.search(r"cuda(\d{1,2})(\d)", build)
    return (int(found[1]), int(found[2])) if found else ()


def cudnn_among(versions: Mapping[str, str]) -> Numbers:
    """Return the cuDNN release that a set of packages holds; empty if none says."""
    return _first_version(versions, WHEEL_CUDNN, CONDA_CUDNN)


def _first_version(versions: Mapping[str, str], *patterns: str) -> Numbers:
    for pattern in patterns:
        for name, version in versions.items():
            if re.fullmatch(pattern, name):
                return numbers(version)
    return ()


def toolkit_library_in(package: str) -> str | None:
    """Return the one library of the toolkit that a package holds: "cublas" for nvidia-cublas-cu12 and libcublas."""
    library, _, _ = package.removeprefix("nvidia-").removeprefix("lib").partition("-")
    return library if library in TOOLKIT_LIBRARIES else None
