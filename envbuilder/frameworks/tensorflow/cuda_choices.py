"""Which toolkits and cuDNNs can be installed beside a build, the most preferred first."""

from envbuilder.catalog.model import Build, Catalog, Library
from envbuilder.cuda.libraries import is_made_for
from envbuilder.cuda.names import file_versions
from envbuilder.frameworks.builds import declared_bounds
from envbuilder.frameworks.cuda_sets import CudaSet, accepts_cudnn, first_of_each_code, wheel_sets
from envbuilder.model.versions import Numbers


def cuda_sets(catalog: Catalog, build: Build, every: bool) -> list[CudaSet]:
    """Return the libraries that can go with a build. Of those with the same code only the best, unless `every`."""
    if not build.code:
        return []
    if build.recipe == "wheels":
        return wheel_sets(catalog, declared_bounds(build), build.platform, every)
    thin_out = list if every else first_of_each_code
    in_conda = [each for each in catalog.libraries if each.source == "conda" and each.platform == build.platform]
    return [
        CudaSet(toolkit, cudnn)
        for toolkit in _conda_toolkits(in_conda, build, every)
        for cudnn in thin_out(_conda_cudnns(in_conda, build, toolkit))
    ]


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
