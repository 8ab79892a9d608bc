"""Read from TensorFlow's binaries and headers what a build needs, and make its row of the catalogue."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

from envbuilder.catalog.fatbin import main_code
from envbuilder.catalog.harvest import pythons_named_in
from envbuilder.catalog.rows import code_row, file_row
from envbuilder.catalog.scanner import ANY_BINARY, Binary, Scan, WantedFiles, scan
from envbuilder.catalog.scans import BuildRow
from envbuilder.cuda import packages
from envbuilder.cuda.names import NEEDED_LIBRARIES, is_driver_or_nccl, version_in_suffix
from envbuilder.cuda.scanning import needed_by, uses_cuda, with_loads, with_only_cuda_needs
from envbuilder.frameworks.tensorflow import names
from envbuilder.model.kinds import PLATFORMS
from envbuilder.model.specifiers import bounds_on, declared_by

# This binary opens CUDA's libraries, so its search path matters even where it holds no GPU code.
FRAMEWORK_LIBRARY = "tensorflow_framework"
_OWN_BINARY = r"(^|/)(lib)?tensorflow"
# build_info.py is not used: it is wrong or empty in several releases.
_HEADERS = r"tensorflow.*/(cuda_config|cudnn|cudnn_version)\.h$"
_DEFINE = r'(?m)^#define (TF_CU\w+_VERSION|CUDNN_[A-Z]+) +"?([\w.]+)'
_EVERY_PYTHON = [(3, minor) for minor in range(3, 30)]


def scan_with_headers(path: Path, scratch: Path | None = None, binaries: str = ANY_BINARY) -> Scan:
    """Scan any package, library or environment, with what TensorFlow's headers say if it has them."""
    installed_package = "|".join(name.replace("-", "_") for name in names.RIVAL_PACKAGES)
    found = scan(path, WantedFiles(binaries, _HEADERS, installed_package), scratch)
    kept = [binary for binary in found.binaries if uses_cuda(binary) or FRAMEWORK_LIBRARY in binary.path]
    found = found._replace(binaries=tuple(map(with_only_cuda_needs, kept)))

    principal = principal_binaries(found)
    is_gpu_build = any(binary.fatbin for binary in principal)
    defines = _defines_in(found.headers) if is_gpu_build else {}  # CPU builds carry the same headers
    found = found._replace(cuda=version_in_suffix(defines.get("TF_CUDA_VERSION", "")), cudnn=_cudnn_version(defines))
    return with_loads(found, needed_by(principal) | _opened_at_run_time(defines))


def principal_binaries(found: Scan) -> list[Binary]:
    """Return TensorFlow's own binaries, as in an environment; in any other package, all."""
    own = [binary for binary in found.binaries if re.search(_OWN_BINARY, binary.path)]
    return own or list(found.binaries)


def _defines_in(headers: Iterable[str]) -> dict[str, str]:
    return {name: value for text in headers for name, value in re.findall(_DEFINE, text)}


def _cudnn_version(defines: dict[str, str]) -> str:
    if "CUDNN_MAJOR" not in defines:
        return ""
    return ".".join(defines.get(name, "0") for name in ("CUDNN_MAJOR", "CUDNN_MINOR", "CUDNN_PATCHLEVEL"))


def _opened_at_run_time(defines: dict[str, str]) -> set[str]:
    """Return the files that a build opens rather than links to. From 1.14 it makes their names from its headers."""
    toolkit = defines.get("TF_CUDA_VERSION")
    opens_late = "TF_CUDA_LIB_VERSION" in defines or "TF_CUBLAS_VERSION" in defines
    if not toolkit or not opens_late:
        return set()
    opened = set()
    for library in NEEDED_LIBRARIES:
        default = toolkit if library == "cudart" else defines.get("TF_CUDA_LIB_VERSION", toolkit)
        suffix = defines.get(f"TF_{library.upper()}_VERSION", default)
        is_windows = suffix.startswith("64_")
        opened.add(f"{library}{suffix}.dll" if is_windows else f"lib{library}.so.{suffix}")
    return opened


def build_row(found: Scan, patches: dict[str, list[str]] | None = None) -> BuildRow:
    """Return the catalogue's row for a scanned TensorFlow.

    `patches` gives the Pythons of each release that it is to speak for. By default that is only itself.
    """
    row = file_row(found, PLATFORMS)
    if row["package"] == names.CONDA_CONTENTS:
        row["package"] = names.PACKAGE
    if row["source"] == "conda":
        cuda = found.cuda or packages.cuda_asked_for(found.requires)
        requires = list(found.requires)
        conda_build = f"cuda{cuda.replace('.', '')}*"
    else:
        cuda = found.cuda
        requires = [requirement for requirement in found.requires if _is_for_gpu_install(requirement)]
        conda_build = ""
    code = main_code(binary.fatbin for binary in found.binaries)
    embedded = main_code(binary.embedded for binary in found.binaries)
    return {
        **row,
        "patches": patches or {found.version: pythons_named_in([found.file])},
        "code": code_row(code) if code else None,
        "embedded": code_row(embedded) if embedded else None,
        "cuda": cuda or None,
        "cudnn": packages.oldest_cudnn_asked_for(found.requires) or found.cudnn or None,
        "loads": [name for name in found.loads if not is_driver_or_nccl(name)],
        "requires": requires,
        "conda_build": conda_build,
    }


def _is_for_gpu_install(requirement: str) -> bool:
    """Return whether a wheel's requirement can apply without any extra but the one for CUDA."""
    bounds = declared_by([requirement])
    targets = itertools.product(PLATFORMS, _EVERY_PYTHON)
    return any(bounds_on(bounds, platform, python, names.CUDA_EXTRA) for platform, python in targets)
