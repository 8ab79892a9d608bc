"""Make the parts of a catalogue row that a framework's builds and CUDA's libraries have in common."""

import re

from envbuilder.catalog.archives import CONDA_SUFFIXES
from envbuilder.catalog.model import GpuCode
from envbuilder.catalog.scanner import Scan
from envbuilder.catalog.scans import CodeRow, FileRow
from envbuilder.model.errors import InputError
from envbuilder.model.specifiers import normalise
from envbuilder.model.versions import numbers, show

# How the names and tags of wheels and conda packages spell platforms.
_UNCOVERED_PLATFORM = r"aarch64|arm64|macosx|osx-"
_WINDOWS = r"win[-_](amd)?64"


def file_row(scan: Scan) -> FileRow:
    """Return what the catalogue stores of any package, or refuse one that it cannot hold."""
    if not scan.name or not numbers(scan.version):
        raise InputError("does not say which package and version it is", where=scan.file)
    labels = " ".join([scan.file, *scan.tags])
    if re.search(_UNCOVERED_PLATFORM, labels):
        raise InputError("the catalogue covers x86-64 Linux and Windows only", where=scan.file)
    return {
        "package": normalise(scan.name),
        "version": scan.version,
        "source": "conda" if scan.file.endswith(CONDA_SUFFIXES) else "pypi",
        "platform": "win-64" if re.search(_WINDOWS, labels) else "linux-64",
        "file": scan.file,
        "sha256": scan.sha256 or None,
        "glibc": scan.glibc or None,
    }


def code_row(code: GpuCode) -> CodeRow:
    """Return GPU code in the form in which it is stored."""
    return {"sass": " ".join(code.sass), "ptx": " ".join(code.ptx), "isa": show(code.isa)}
