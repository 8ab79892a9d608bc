"""Where an installed PyTorch keeps its files, and the build that those files amount to."""

from pathlib import Path

from envbuilder.catalog.model import Build
from envbuilder.catalog.scans import build_from_release
from envbuilder.cuda.names import library_files
from envbuilder.frameworks.torch import names
from envbuilder.frameworks.torch.scanning import scan_torch, torch_row
from envbuilder.model.kinds import Platform, System
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import show

FINDS_OWN_LIBRARIES = True


def cuda_opener(site: Path) -> Path | None:
    """Return the binary that opens CUDA's libraries on Linux, and whose search path therefore counts."""
    return next(site.glob(f"{names.PACKAGE}/lib/libtorch_cuda.so"), None)


def opened_files(build: Build, system: System | None) -> dict[str, str]:
    """Return the file that is opened for each library that the build links to. Older builds have them inside."""
    every = library_files(build.cuda, build.cudnn, system)
    linked = {library for library, name in every.items() if name in build.loads}
    return {library: name for library, name in every.items() if library.partition("_")[0] in linked}


def installed_build(site: Path, listed: PartialStack, platform: Platform) -> Build | None:
    """Return the build that the files in `site` amount to; None if they do not tell."""
    found = scan_torch(site)
    if not found.headers or (found.cuda and not found.binaries):  # conda keeps its libraries elsewhere
        return None
    found = found._replace(file=str(site / names.PACKAGE), name=names.PACKAGE, version=listed.torch)
    build = build_from_release(torch_row(found, pythons=[show(listed.python)]))
    return build._replace(platform=platform, loads=found.loads)
