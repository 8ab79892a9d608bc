"""Read from PyTorch's files what a build was made with and for, and make its row of the catalogue."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from envbuilder.catalog.archives import archive_errors, members
from envbuilder.catalog.fatbin import Kernels, main_code
from envbuilder.catalog.harvest import pythons_named_in
from envbuilder.catalog.requirements import asked_on, merged
from envbuilder.catalog.rows import code_row, file_row
from envbuilder.catalog.scanner import Binary, Scan, WantedFiles, scan
from envbuilder.catalog.scans import ReleaseRow
from envbuilder.cuda.packages import cudnn_wheel
from envbuilder.cuda.scanning import needed_by, uses_cuda, with_only_cuda_needs
from envbuilder.cuda.toolkit_wheel import ToolkitWheels
from envbuilder.frameworks.torch import names
from envbuilder.model.specifiers import declared_by, pinned_version
from envbuilder.model.versions import numbers

# The code of this library speaks for the build. The others keep code for GPUs that it has dropped. 1.13 splits it.
CORE_BINARY = r"(^|/)torch/lib/(lib)?torch_cuda(_cu|_cpp)?\.(so|dll)$"
BUILD_SETTINGS = r"(^|/)torch/(version\.py|include/caffe2/core/macros\.h)$"
_CUDA = r"(?m)^cuda\b[^=\n]*= '([\d.]+)'"
_CUDNN = r'\{"CUDNN_VERSION", "([\d.]+)"\}'
# This library holds the list that torch.cuda.get_arch_list() returns, as one text.
_PYTHON_BINDING = r"(^|/)torch/lib/(lib)?torch_python\.(so|dll)$"
_ARCHITECTURE_LIST = rb"sm_\d+[af]?(?: (?:sm|compute)_\d+[af]?)+\0"
# 1.7's headers do not name the cuDNN inside it. Those of every later build for this CUDA name this one.
_UNNAMED_CUDNN = {"10.2": "7.6.5"}


def scan_torch(path: Path, scratch: Path | None = None, binaries: str = CORE_BINARY) -> Scan:
    """Scan a wheel of torch, or an environment that holds one."""
    found = scan(path, WantedFiles(binaries, BUILD_SETTINGS, names.PACKAGE), scratch)
    own = _own_architectures(path)
    kept = tuple(_with_only(own, with_only_cuda_needs(binary)) for binary in filter(uses_cuda, found.binaries))
    found = found._replace(binaries=kept)
    return with_build_settings(found._replace(loads=tuple(sorted(needed_by(principal_binaries(found))))))


def principal_binaries(found: Scan) -> list[Binary]:
    """Return the binaries whose code speaks for the build."""
    return [binary for binary in found.binaries if re.search(CORE_BINARY, binary.path)]


def _own_architectures(path: Path) -> set[str]:
    """Return those that torch's own kernels were compiled for; none if it does not say."""
    with archive_errors(path):
        binding = b"".join(member.stream.read() for member in members(path, _PYTHON_BINDING))
    lists = re.findall(_ARCHITECTURE_LIST, binding)
    return set(re.findall(r"_(\w+)", max(lists, key=len, default=b"").decode()))


def _with_only(architectures: set[str], binary: Binary) -> Binary:
    """Return a core binary without other code. Up to 1.12, NVIDIA's libraries are linked in, and serve more GPUs."""
    if not (architectures and binary.fatbin and re.search(CORE_BINARY, binary.path)):
        return binary

    def own(counts: Counter[str]) -> Counter[str]:
        return Counter({architecture: count for architecture, count in counts.items() if architecture in architectures})

    return binary._replace(fatbin=Kernels(own(binary.fatbin.sass), own(binary.fatbin.ptx), binary.fatbin.isa))


def with_build_settings(found: Scan) -> Scan:
    """Return a scan with the CUDA and the cuDNN that its headers name. A CPU build has neither."""
    text = "\n".join(found.headers)
    cuda, cudnn = re.search(_CUDA, text), re.search(_CUDNN, text)
    return found._replace(cuda=cuda[1] if cuda else "", cudnn=cudnn[1] if cuda and cudnn else "")


def torch_row(found: Scan, pythons: Sequence[str] = (), toolkits: ToolkitWheels | None = None) -> ReleaseRow:
    """Return the catalogue's row for a scanned torch. By default, its Pythons are those in the file's name.

    Without `toolkits`, the row lacks the pins that come through cuda-toolkit.
    """
    row = file_row(found)
    pythons = pythons or pythons_named_in([found.file])
    asked = asked_on(found.requires, row["platform"], pythons)
    requires = merged(toolkits.expanded(asked, row["platform"]) if toolkits else asked)
    code = main_code(binary.fatbin for binary in principal_binaries(found))
    return {
        **row,
        "framework": names.FRAMEWORK,
        "date": "",
        "pythons": list(pythons),
        "code": code_row(code) if code else None,
        "inherits": "",
        "cuda": found.cuda,
        "cudnn": _pinned_cudnn(requires, found.cuda) or found.cudnn or _UNNAMED_CUDNN.get(found.cuda, ""),
        "requires": requires,
    }


def _pinned_cudnn(requires: list[str], cuda: str) -> str | None:
    wheel = cudnn_wheel(numbers(cuda)[0]) if cuda else None
    return next((pinned_version(bound.specifier) for bound in declared_by(requires) if bound.name == wheel), None)
