"""Work out what a scanned package needs of CUDA, and make the catalogue's rows for cuDNN and cuBLAS."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from envbuilder.catalog.fatbin import main_code
from envbuilder.catalog.rows import code_row, file_row
from envbuilder.catalog.scanner import Binary, Scan, WantedFiles, scan
from envbuilder.catalog.scans import LibraryRow
from envbuilder.cuda import packages
from envbuilder.cuda.names import CORE_FILES, is_cuda_file, version_in_suffix
from envbuilder.model.errors import InputError
from envbuilder.model.kinds import LibraryKind
from envbuilder.model.versions import Numbers, numbers, show

# Up to CUDA 10.0, cuBLAS's file is named after the whole release: libcublas.so.9.0, cublas64_90.dll.
_RELEASE_IN_CUBLAS_FILE = r"cublas(?:\.so\.(?P<linux>\d+\.\d+)|(?P<windows>64_\d+0)\.dll)"
_MAJOR_IN_CUDNN_FILE = r"cudnn(?:\.so\.|64_)(\d+)"


def scan_library(kind: LibraryKind, path: Path, scratch: Path | None = None) -> Scan:
    """Scan the core file of cuDNN or cuBLAS in a package."""
    found = scan(path, WantedFiles(binaries=CORE_FILES[kind]), scratch)
    binaries = tuple(filter(uses_cuda, map(with_only_cuda_needs, found.binaries)))
    return with_loads(found._replace(binaries=binaries), needed_by(binaries))


def with_only_cuda_needs(binary: Binary) -> Binary:
    """Return a binary with only CUDA's files among those that it needs."""
    return binary._replace(needed=[name for name in binary.needed if is_cuda_file(name)])


def uses_cuda(binary: Binary) -> bool:
    """Return whether a binary holds GPU code or links to CUDA."""
    return bool(binary.fatbin or binary.embedded) or any(map(is_cuda_file, binary.needed))


def needed_by(binaries: Iterable[Binary]) -> set[str]:
    """Return the files that any of `binaries` links to."""
    return {name for binary in binaries for name in binary.needed}


def core_binaries(kind: LibraryKind, binaries: Iterable[Binary]) -> list[Binary]:
    """Return those of `binaries` whose code speaks for the whole of cuDNN or cuBLAS."""
    return [binary for binary in binaries if re.search(CORE_FILES[kind], binary.path)]


def with_loads(found: Scan, loads: set[str]) -> Scan:
    """Return a scan with the files that it loads. Their names give CUDA's and cuDNN's versions where it has none."""
    names = tuple(sorted(loads))
    text = " ".join(names)
    cuda = found.cuda
    if not cuda and (cublas_file := re.search(_RELEASE_IN_CUBLAS_FILE, text)):
        cuda = version_in_suffix(cublas_file["linux"] or cublas_file["windows"])
    cudnn = found.cudnn
    if not cudnn and (cudnn_file := re.search(_MAJOR_IN_CUDNN_FILE, text)):
        cudnn = cudnn_file[1]
    return found._replace(loads=names, cuda=cuda, cudnn=cudnn)


def is_numbered_apart(package: str) -> bool:
    """Return whether this is a wheel of cuBLAS whose version does not start with its CUDA's, as only CUDA 12's do."""
    return re.fullmatch(packages.WHEEL_CUBLAS, package) is not None and packages.cuda_major_of_wheel(package) != "12"


def _cuda_of_cublas(version: Numbers, cuda_by_cublas: Mapping[Numbers, Numbers]) -> Numbers:
    """Return the CUDA of the nearest cuBLAS that is known and no later; only the major if there is none."""
    not_later = [known for known in cuda_by_cublas if known[:1] == version[:1] and known <= version]
    return cuda_by_cublas[max(not_later)] if not_later else version[:1]


def library_row(kind: LibraryKind, found: Scan, cuda_by_cublas: Mapping[Numbers, Numbers]) -> LibraryRow:
    """Return the catalogue's row for a scanned package of cuDNN, of cuBLAS or of the whole toolkit."""
    row = file_row(found)
    code = main_code(binary.fatbin for binary in core_binaries(kind, found.binaries))
    if not code:
        raise InputError(f"holds no GPU code of {kind}", where=found.file)
    if is_numbered_apart(row["package"]):
        cuda = show(_cuda_of_cublas(numbers(found.version), cuda_by_cublas))
    elif kind == "cublas":
        cuda = show(numbers(found.version)[:2])
    else:
        cuda = packages.cuda_major_of_wheel(row["package"]) or packages.cuda_asked_for(found.requires)
    row["package"] = row["package"].replace(packages.CONDA_CUDNN_CONTENTS, packages.CONDA_CUDNN_LABEL)
    return {**row, "kind": kind, "cuda": cuda, "code": code_row(code)}
