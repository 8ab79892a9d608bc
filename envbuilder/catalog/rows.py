"""Make the parts of a catalogue row that a framework's builds and CUDA's libraries have in common."""

import re
from collections.abc import Collection

from envbuilder.catalog.archives import CONDA_SUFFIXES
from envbuilder.catalog.model import GpuCode
from envbuilder.catalog.scanner import Scan
from envbuilder.catalog.scans import CodeRow, FileRow
from envbuilder.model.errors import InputError
from envbuilder.model.kinds import PLATFORMS, Platform
from envbuilder.model.specifiers import normalise
from envbuilder.model.versions import numbers, show

COVERED_PLATFORMS: tuple[Platform, ...] = (*PLATFORMS, "linux-aarch64")
_PLAIN_LINUX: Platform = "linux-64"
# How the names and tags of wheels and conda packages spell platforms. What matches none is for x86-64 Linux.
_PLATFORM_LABELS: dict[Platform, str] = {
    "osx-arm64": r"arm64|macosx|osx-",
    "linux-aarch64": r"aarch64",
    "win-64": r"win[-_](amd)?64",
}


def file_row(scan: Scan, platforms: Collection[Platform] = COVERED_PLATFORMS) -> FileRow:
    """Return what the catalogue stores of any package, or refuse one that is for none of `platforms`."""
    if not scan.name or not numbers(scan.version):
        raise InputError("does not say which package and version it is", where=scan.file)
    labels = " ".join([scan.file, *scan.tags])
    platform = next((each for each, label in _PLATFORM_LABELS.items() if re.search(label, labels)), _PLAIN_LINUX)
    if platform not in platforms:
        raise InputError(f"the catalogue covers {scan.name} for {' and '.join(platforms)} only", where=scan.file)
    return {
        "package": normalise(scan.name),
        "version": scan.version,
        "source": "conda" if scan.file.endswith(CONDA_SUFFIXES) else "pypi",
        "platform": platform,
        "file": scan.file,
        "sha256": scan.sha256 or None,
        "glibc": scan.glibc or None,
    }


def code_row(code: GpuCode) -> CodeRow:
    """Return GPU code in the form in which it is stored."""
    return {"sass": " ".join(code.sass), "ptx": " ".join(code.ptx), "isa": show(code.isa)}
