"""Gather an environment's CUDA libraries and XLA's tools, which packages scatter, where activation can name them."""

import os
import shutil
from pathlib import Path

from envbuilder.cuda.layout import shared_libraries_in, wheel_roots
from envbuilder.environment.layout import OWN_FOLDER, WINDOWS, site_packages_of
from envbuilder.frameworks.tensorflow import xla

# Both count from the prefix.
LIBRARY_FOLDER = f"{OWN_FOLDER}/lib"
XLA_FOLDER = f"{OWN_FOLDER}/cuda"

# From 3.8, Python ignores PATH for extensions' DLLs. It runs a line of a .pth file that starts with `import`.
_DLL_HOOK = (
    "import os, sys; sys._envbuilder_dlls = [os.add_dll_directory(p) "
    "for p in [os.path.join(sys.prefix, 'Library', 'bin')]"
    " if hasattr(os, 'add_dll_directory') and os.path.isdir(p)]\n"
)


def gather_cuda(prefix: Path) -> None:
    """Make the prefix's CUDA findable, whether conda or NVIDIA's wheels brought it."""
    sites = site_packages_of(prefix)
    wheels = [root for site in sites for root in wheel_roots(site)]
    if not WINDOWS:
        _link_libraries(prefix, [*wheels, prefix])
    _link_xla_tools(prefix, [prefix / "Library", prefix, *wheels])
    if WINDOWS:
        for site in sites:
            (site / "envbuilder-dlls.pth").write_text(_DLL_HOOK)


def _link_libraries(prefix: Path, roots: list[Path]) -> None:
    for root in roots:
        for library in shared_libraries_in(root / "lib"):
            _link_into(prefix / LIBRARY_FOLDER, library)


def _link_xla_tools(prefix: Path, roots: list[Path]) -> None:
    folder_on_path = prefix / "Library" / "bin" if WINDOWS else prefix / "bin"
    for program in xla.programs_under(roots, suffix=".exe" if WINDOWS else ""):
        _link_into(prefix / XLA_FOLDER / xla.PROGRAMS_FOLDER, program)
        _link_into(folder_on_path, program)
    for bitcode in xla.bitcode_under(roots):
        _link_into(prefix / XLA_FOLDER / xla.BITCODE_FOLDER, bitcode)


def _link_into(folder: Path, source: Path) -> None:
    """Make `source` appear in `folder`, unless something of its name is there: the first one found wins."""
    folder.mkdir(parents=True, exist_ok=True)
    link = folder / source.name
    if os.path.lexists(link):
        return
    if WINDOWS:
        shutil.copy2(source, link)  # a symbolic link needs a privilege there
    else:
        link.symlink_to(os.path.relpath(source.parent.resolve() / source.name, folder.resolve()))


def has_ptxas(prefix: Path) -> bool:
    """Return whether a build has the compiler that XLA needs. On Windows, XLA is never required."""
    return not WINDOWS and any((prefix / XLA_FOLDER / xla.PROGRAMS_FOLDER).glob("ptxas*"))
