"""Where an installed JAX keeps its files, and the build that those files amount to."""

from pathlib import Path

from envbuilder.catalog.model import Build
from envbuilder.catalog.scans import build_from_release
from envbuilder.cuda.names import library_files
from envbuilder.frameworks.jax.scanning import jax_row, scan_jax
from envbuilder.model.kinds import Platform, System
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import show

FINDS_OWN_LIBRARIES = True

_NEVER_OPENED = "curand"


def cuda_opener(site: Path) -> Path | None:
    """Return the binary that opens CUDA's libraries on Linux, and whose search path therefore counts."""
    return next(site.glob("jax_plugins/xla_cuda*/xla_cuda_plugin.so"), None)


def opened_files(build: Build, system: System | None) -> dict[str, str]:
    """Return the file that the plugin opens for each library."""
    every = library_files(build.cuda, build.cudnn, system)
    return {library: name for library, name in every.items() if library != _NEVER_OPENED}


def installed_build(site: Path, listed: PartialStack, platform: Platform) -> Build | None:
    """Return the build that the plugin in `site` amounts to; None if there is none."""
    opener = cuda_opener(site)
    if not opener:
        return None
    found = scan_jax(site)._replace(file=str(opener.parent))
    return build_from_release(jax_row(found, pythons=[show(listed.python)]))._replace(platform=platform)
