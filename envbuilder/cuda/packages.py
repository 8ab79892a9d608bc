"""The names under which PyPI and conda-forge publish CUDA's parts. No other module lists them."""

from __future__ import annotations

import re
from collections.abc import Mapping

from envbuilder.cuda.names import NEEDED_LIBRARIES, TOOLKIT_LIBRARIES
from envbuilder.model.versions import Numbers, numbers

# conda's: the whole toolkit up to CUDA 11, and a marker without files by which the later, separate parts agree.
CONDA_TOOLKIT = "cudatoolkit"
CONDA_MARKER = "cuda-version"
CONDA_CUDNN = r"(?:lib)?cudnn"
# NVIDIA's wheels, whose names may end in the CUDA major.
WHEEL_RUNTIME = r"nvidia-cuda-runtime(?:-cu\d+)?"
WHEEL_CUDNN = r"nvidia-cudnn(?:-cu\d+)?"

# The runtime's packages are not named after its library.
_CONDA_PARTS = "|".join(f"lib{name}" for name in TOOLKIT_LIBRARIES if name != "cudart")
_WHEEL_PARTS = "|".join(name for name in NEEDED_LIBRARIES if name != "cudart")
_CLASSIC = rf"{CONDA_TOOLKIT}|{CONDA_MARKER}|{CONDA_CUDNN}(?:-dev)?"
_CONDA = rf"{_CLASSIC}|{CONDA_TOOLKIT}-dev|cuda(?:-(?:toolkit|runtime|cudart|nvcc|libraries))?|{_CONDA_PARTS}"
_WHEELS = rf"nvidia-(?:{_WHEEL_PARTS}|nccl|nvjitlink|cuda-(?:runtime|nvcc|nvrtc|cupti))(?:-cu\d+)?"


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
    return is_nvidia_wheel(name) and name.endswith(f"-cu{cuda_major}")


def cuda_among(versions: Mapping[str, str]) -> Numbers:
    """Return the CUDA release that a set of packages holds; empty if none says."""
    return _first_version(versions, WHEEL_RUNTIME, CONDA_TOOLKIT, CONDA_MARKER, r"cuda(-cudart|-toolkit)?")[:2]


def cudnn_among(versions: Mapping[str, str]) -> Numbers:
    """Return the cuDNN release that a set of packages holds; empty if none says."""
    return _first_version(versions, WHEEL_CUDNN, CONDA_CUDNN)


def _first_version(versions: Mapping[str, str], *patterns: str) -> Numbers:
    for pattern in patterns:
        for name, version in versions.items():
            if re.fullmatch(pattern, name):
                return numbers(version)
    return ()
