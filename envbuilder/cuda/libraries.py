"""The catalogue's cuDNN and cuBLAS builds: loading them, and finding the one that speaks for a version."""

import functools
from collections.abc import Iterable
from pathlib import Path

from envbuilder.catalog.model import Catalog, GpuCode, Library
from envbuilder.catalog.scans import LibraryRow, library_from_row
from envbuilder.model.documents import Json
from envbuilder.model.kinds import Platform
from envbuilder.model.versions import Numbers, numbers
from envbuilder.system.textio import package_toml

_DATA = Path(__file__).parent / "data"
PACKAGED_LIBRARIES = _DATA / "libraries.json"


def load_libraries(rows: Iterable[LibraryRow]) -> list[Library]:
    """Return the scanned libraries and those that are only documented, newest first. Of two alike, the later wins."""
    distinct = {(each.package, each.version, each.platform, each.cuda): each for each in map(library_from_row, rows)}
    scanned = list(distinct.values())
    knowledge = package_toml(_DATA / "knowledge.toml")
    documented = _windows_twins(scanned, knowledge["windows_libraries"]) + _old_cudnns(knowledge["cudnn"])
    return sorted(scanned + documented, key=lambda library: library.release, reverse=True)


def _windows_twins(scanned: list[Library], table: Json) -> list[Library]:
    """Return the Windows builds that were not scanned, each taken to hold what its Linux twin holds."""
    on_windows = {(library.package, library.version) for library in scanned if library.platform == "win-64"}
    return [
        library._replace(platform="win-64", grade="documented", origin=table["source"], unpacks_fast=False, glibc=())
        for library in scanned
        if library.version in table.get(library.package, ()) and (library.package, library.version) not in on_windows
    ]


def _old_cudnns(rows: list[Json]) -> list[Library]:
    """Return the cuDNNs that no registry has. They are judged, and never installed."""
    return [
        Library(
            kind="cudnn",
            package="cudnn",
            version=version,
            source=None,
            platform=None,
            cuda=numbers(cuda),
            grade="documented",
            origin=row["source"],
            code=GpuCode(tuple(row["sass"])),
        )
        for row in rows
        for version in row["versions"]
        for cuda in row["cuda"]
    ]


def is_made_for(library: Library, cuda: Numbers) -> bool:
    """Return whether the library belongs to this CUDA, as far as both versions go."""
    return library.cuda[: len(cuda)] == cuda[: len(library.cuda)]


@functools.lru_cache(maxsize=256)
def cudnns_for(catalog: Catalog, cuda: Numbers, platform: Platform) -> list[Library]:
    """Return every cuDNN that belongs to a CUDA and holds a platform's GPU code, newest first."""
    cudnns = [library for library in catalog.libraries if library.kind == "cudnn"]
    return [library for library in cudnns if is_made_for(library, cuda) and is_for_processor_of(library, platform)]


@functools.lru_cache(maxsize=4096)
def find_cudnn(catalog: Catalog, version: Numbers, cuda: Numbers, platform: Platform) -> Library | None:
    """Return the closest cuDNN of the same minor, since architectures change only between minors."""

    def distance(library: Library) -> tuple[bool, bool, bool, bool]:
        is_for_other_processor = not is_for_processor_of(library, platform)
        return (
            not is_made_for(library, cuda),
            is_for_other_processor,
            library.release != version,
            library.grade != "scanned",
        )

    same_minor = [each for each in catalog.libraries if each.kind == "cudnn" and each.release[:2] == version[:2]]
    return min(same_minor, key=distance, default=None)


@functools.lru_cache(maxsize=256)
def find_cublas(catalog: Catalog, cuda: Numbers, platform: Platform) -> Library | None:
    """Return the cuBLAS of this CUDA release, or else of the nearest earlier one in its major."""
    not_later = [
        library
        for library in catalog.libraries
        if library.kind == "cublas" and library.cuda[:1] == cuda[:1] and library.cuda[: len(cuda[:2])] <= cuda[:2]
    ]

    def nearness(library: Library) -> tuple[bool, Numbers, bool]:
        return is_for_processor_of(library, platform), library.cuda, library.grade == "scanned"

    return max(not_later, key=nearness, default=None)


def is_for_processor_of(library: Library, platform: Platform) -> bool:
    """Return whether a library holds that platform's GPU code. Windows's is like Linux's, and ARM's is not."""
    return (library.platform == "linux-aarch64") == (platform == "linux-aarch64")
