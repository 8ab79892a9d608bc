"""What it means that a library cannot be loaded, whether a log says so or we find so ourselves."""

from __future__ import annotations

import re
from collections.abc import Sequence

from envbuilder.cuda.names import library_of_file
from envbuilder.frameworks.tensorflow.names import CPU_PACKAGE, GPU_PACKAGE, PACKAGE, RIVAL_PACKAGES
from envbuilder.model.findings import Finding, finding
from envbuilder.model.specifiers import normalise
from envbuilder.model.stack import ListedPackage
from envbuilder.model.versions import numbers


def missing_library(name: str, instead: str | None, *evidence: str) -> Finding | None:
    """`instead` is the same library's file that is there under another version. None if it does not matter."""
    if name in ("libcuda.so.1", "nvcuda.dll"):
        fix = (
            "install NVIDIA's driver and reboot; start a container with --gpus all. A toolkit does not bring this file"
        )
        return finding("libcuda-missing", "error", f"{name}, the driver's own library, is missing", fix, *evidence)
    if name == "libcuda.so":
        fix = "link it to the driver's library: ln -s libcuda.so.1 libcuda.so, in the folder that holds that"
        return finding("library-missing", "error", "libcuda.so, without a version, is missing", fix, *evidence)
    if re.match(r"msvcp|vcruntime|vcomp", name):
        fix = "install the Microsoft Visual C++ Redistributable (x64), or: conda install -c conda-forge vs2015_runtime"
        return finding("runtime-dll-missing", "error", f"{name}, of the Visual C++ runtime, is missing", fix, *evidence)
    if re.match(r"zlibwapi|libz\.so", name):
        fix = "conda install -c conda-forge libzlib-wapi (zlib on Linux), or `envbuilder create`"
        return finding("runtime-dll-missing", "error", f"{name}, which cuDNN loads, is missing", fix, *evidence)
    if not (stem := library_of_file(name)):
        return None
    part = "cuDNN" if stem.startswith("cudnn") else "CUDA"
    if instead and instead != name:
        fix = (
            f"install the {part} that has {name}, and do not rename files; or `envbuilder create`, which brings its own"
        )
        message = f"TensorFlow wants {name}, and the installed {part} has {instead}"
        return finding(f"{part.lower()}-library-other-version", "error", message, fix, *evidence)
    variable = "PATH" if name.endswith(".dll") else "LD_LIBRARY_PATH"
    fix = f"install {part} and put the folder with {name} on {variable}; or `envbuilder create`, which does both"
    return finding("library-missing", "error", f"{name} ({part}) cannot be found, so no GPU is used", fix, *evidence)


def overlapping(packages: Sequence[ListedPackage]) -> list[Finding]:
    """Packages that write the same folder. conda's are only labels on one package, and tensorflow-intel is a part."""
    known = RIVAL_PACKAGES
    labelled = {normalise(name): (manager, version) for manager, name, version, _ in packages}
    found = {name: version for name, (manager, version) in labelled.items() if name in known and manager != "conda"}
    has_cpu = any(name.endswith("-cpu") or (name == "tensorflow" and numbers(v) < (2, 1)) for name, v in found.items())
    if len(found) < 2 or not (has_cpu or len(set(found.values())) > 1):
        return []
    listed = " and ".join(f"{name} {version}" for name, version in found.items())
    keep = next(name for name in (GPU_PACKAGE, PACKAGE, CPU_PACKAGE, *known) if name in found)
    fix = f"pip uninstall -y {' '.join(found)} && pip install {keep}=={found[keep]}"
    message = f"{listed} are installed over each other" + ("; the CPU package's files may have won" if has_cpu else "")
    return [finding("packages-overlap", "error" if has_cpu else "warning", message, fix)]
