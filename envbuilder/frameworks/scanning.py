"""Scan any file or folder as the framework that it holds, and make the rows that a scanned package amounts to."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from envbuilder.catalog.scanner import ANY_BINARY, Binary, Scan
from envbuilder.catalog.scans import LibraryRow, Scans
from envbuilder.cuda.packages import is_library_package, library_kind
from envbuilder.cuda.scanning import core_binaries, is_numbered_apart, library_row
from envbuilder.frameworks.jax import names as jax_names
from envbuilder.frameworks.jax import scanning as jax_scanning
from envbuilder.frameworks.tensorflow import names as tensorflow_names
from envbuilder.frameworks.tensorflow import scanning as tensorflow_scanning
from envbuilder.frameworks.torch import names as torch_names
from envbuilder.frameworks.torch import scanning as torch_scanning
from envbuilder.model.errors import InputError
from envbuilder.model.kinds import DEFAULT_FRAMEWORK, FRAMEWORKS, Framework
from envbuilder.model.specifiers import normalise
from envbuilder.model.versions import numbers


class Scanned(NamedTuple):
    scan: Scan
    principal: list[Binary]  # those whose code speaks for the whole


def scan_anything(path: Path, framework: Framework | None = None) -> Scanned:
    """Scan a package, a library or an environment. By default, one with several frameworks counts as the first."""
    framework = framework or _framework_at(path)
    if framework == "torch":
        scan = torch_scanning.scan_torch(path, binaries=ANY_BINARY)
        return Scanned(scan, torch_scanning.principal_binaries(scan))
    if framework == "jax":
        scan = jax_scanning.scan_jax(path, binaries=ANY_BINARY)
        return Scanned(scan, jax_scanning.principal_binaries(scan))
    scan = tensorflow_scanning.scan_with_headers(path)
    binaries = tensorflow_scanning.principal_binaries(scan)
    return Scanned(scan, core_binaries("cudnn", binaries) or binaries)


def _framework_at(path: Path) -> Framework:
    labelled = path.rglob("*.dist-info") if path.is_dir() else [path]
    found = {_framework_built_in(normalise(each.name.partition("-")[0])) for each in labelled}
    return next((framework for framework in FRAMEWORKS if framework in found), DEFAULT_FRAMEWORK)


def _framework_built_in(package: str) -> Framework | None:
    """Return the framework whose GPU code a package of this name would hold."""
    if package == torch_names.PACKAGE:
        return "torch"
    if jax_names.cuda_major_of_plugin(package):
        return "jax"
    return "tensorflow" if tensorflow_names.is_tensorflow(package) else None


def rows_of(scan: Scan, known: Iterable[LibraryRow]) -> Scans:
    """Return the one row that a scanned package amounts to. The `known` libraries tell which CUDA a cuBLAS is of."""
    name = normalise(scan.name) if numbers(scan.version) else ""
    if tensorflow_names.is_named_like_tensorflow(name):
        return Scans([tensorflow_scanning.build_row(scan)], [])
    if is_library_package(name):
        of_cublas = {
            numbers(row["version"]): numbers(row["cuda"]) for row in known if is_numbered_apart(row["package"])
        }
        return Scans([], [library_row(library_kind(name), scan, of_cublas)])
    framework = _framework_built_in(name)
    if not framework:
        problem = "not a package of TensorFlow, cuDNN, cuBLAS or the CUDA toolkit, nor a wheel of torch or JAX's plugin"
        raise InputError(problem, where=scan.file)
    row = torch_scanning.torch_row(scan) if framework == "torch" else jax_scanning.jax_row(scan)
    if not (row["code"] and row["cuda"] and row["pythons"]):
        raise InputError("is no CUDA build for a named Python", where=scan.file, hint="a CPU build needs no entry")
    return Scans([], [], releases=[row])
