"""Which toolkits and cuDNNs can be installed beside a build, the most preferred first."""

import functools
from typing import NamedTuple

from envbuilder.catalog.model import Build, Catalog, GpuCode, Library
from envbuilder.cuda.libraries import is_made_for
from envbuilder.cuda.names import file_versions
from envbuilder.frameworks.tensorflow import releases
from envbuilder.frameworks.tensorflow.builds import declared_bounds
from envbuilder.frameworks.tensorflow.names import FRAMEWORK
from envbuilder.model.kinds import LibraryKind
from envbuilder.model.specifiers import satisfies
from envbuilder.model.versions import Numbers


class CudaSet(NamedTuple):
    toolkit: Library
    cudnn: Library


def accepts_cudnn(build: Build, version: Numbers) -> bool:
    """Return whether the build passes its own test of cuDNN: the same major, and no earlier minor."""
    if len(version) == 1 or len(build.cudnn) == 1:
        return version[:1] == build.cudnn[:1]
    if build.minor < releases.FIRST_ACCEPTING_LATER_CUDNN:
        return version[:2] == build.cudnn[:2]
    return version[0] == build.cudnn[0] and version[1] >= build.cudnn[1]


def allowed_wheels(catalog: Catalog, build: Build, kind: LibraryKind) -> list[Library]:
    """Return NVIDIA's wheels that the build's CUDA extra can resolve to, newest first."""
    asked = declared_bounds(build)
    return [
        library
        for library in catalog.libraries
        if library.kind == kind and library.package in asked and satisfies(library.version, asked[library.package])
    ]


def cuda_sets(catalog: Catalog, build: Build, every: bool = False) -> list[CudaSet]:
    """Return the libraries that can go with a build. Of those with the same code only the best, unless `every`."""
    return _cuda_sets(catalog, catalog.of(FRAMEWORK).builds.index(build), every)  # a build itself cannot be hashed


@functools.lru_cache(maxsize=256)
def _cuda_sets(catalog: Catalog, index: int, every: bool) -> list[CudaSet]:
    build = catalog.of(FRAMEWORK).builds[index]
    if not build.code:
        return []
    thin_out = list if every else _first_of_each_code
    if build.recipe == "wheels":
        toolkits = thin_out(allowed_wheels(catalog, build, "cublas"))
        cudnns = thin_out(allowed_wheels(catalog, build, "cudnn"))
        return [CudaSet(toolkit, cudnn) for toolkit in toolkits for cudnn in cudnns]
    in_conda = [each for each in catalog.libraries if each.source == "conda" and each.platform == build.platform]
    return [
        CudaSet(toolkit, cudnn)
        for toolkit in _conda_toolkits(in_conda, build, every)
        for cudnn in thin_out(_conda_cudnns(in_conda, build, toolkit))
    ]


def _first_of_each_code(libraries: list[Library]) -> list[Library]:
    """Drop each library that runs on the same GPUs and systems as an earlier one."""
    firsts: dict[tuple[GpuCode, Numbers], Library] = {}
    for library in libraries:
        firsts.setdefault((library.code, library.glibc), library)
    return list(firsts.values())


def _conda_toolkits(in_conda: list[Library], build: Build, every: bool) -> list[Library]:
    """Return the toolkits whose files have the names that the build opens: the closest, then the newest."""
    names = file_versions(build.cuda)
    oldest_first = [
        library
        for library in reversed(in_conda)
        if library.kind == "cublas" and library.cuda >= build.cuda and file_versions(library.cuda) == names
    ]
    if every or len(oldest_first) <= 2:
        return oldest_first
    return [oldest_first[0], oldest_first[-1]]


def _conda_cudnns(in_conda: list[Library], build: Build, toolkit: Library) -> list[Library]:
    """Return the cuDNNs for a toolkit: the one that was tested first, unless a later one unpacks much faster."""
    cudnns = [
        library
        for library in in_conda
        if library.kind == "cudnn" and is_made_for(library, toolkit.cuda) and accepts_cudnn(build, library.release)
    ]
    if build.source == "conda":  # its package states this bound
        cudnns = [library for library in cudnns if library.release >= build.cudnn]

    def preference(library: Library) -> tuple[bool, Numbers]:
        is_quick = library.unpacks_fast and toolkit.cuda >= (11, 2)  # those load the NVRTC of CUDA 11.2 or later
        return not is_quick, library.release

    return sorted(cudnns, key=preference)
