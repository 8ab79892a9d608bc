"""Where an installed TensorFlow keeps its files, and the build that those files amount to."""

from pathlib import Path

from envbuilder.catalog.model import Build
from envbuilder.catalog.scans import BuildRow
from envbuilder.cuda.names import library_files
from envbuilder.frameworks.tensorflow import names, releases
from envbuilder.frameworks.tensorflow.catalog import tensorflow_build
from envbuilder.frameworks.tensorflow.scanning import FRAMEWORK_LIBRARY, build_row, scan_with_headers
from envbuilder.model.kinds import Platform, System
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import Numbers, show

FINDS_OWN_LIBRARIES = False

_EXTENSION_MODULE = "python/_pywrap_tensorflow_internal"
# The binaries that hold its GPU code. 1.15 to 2.1 keep them under tensorflow_core.
_CORE_BINARIES = rf"^{names.MODULE}(_core)?/(libtensorflow_(cc|framework)\.so[.\d]*|{_EXTENSION_MODULE}\.(so|pyd))$"


def cuda_opener(site: Path) -> Path | None:
    """Return the binary that opens CUDA's libraries on Linux, and whose search path therefore counts."""
    return next(site.glob(f"{names.MODULE}*/lib{FRAMEWORK_LIBRARY}.so*"), None)


def opened_files(build: Build, system: System | None) -> dict[str, str]:
    """Return the file that is opened for each library. Without any one of them, TensorFlow lists no GPU."""
    return library_files(build.cuda, build.cudnn, system)


def runtime_dlls(release: Numbers) -> list[str]:
    """Return the DLLs of the Visual C++ runtime that a release needs and that Python does not bring."""
    return ["msvcp140_1.dll"] if release >= releases.FIRST_NEEDING_MSVCP140_1 else []


def installed_row(site: Path, listed: PartialStack) -> BuildRow | None:
    """Scan the TensorFlow in `site`, which the environment's packages call `listed`; None if it has no binaries."""
    found = scan_with_headers(site, binaries=_CORE_BINARIES)
    if not any(site.glob(f"{names.MODULE}*/{_EXTENSION_MODULE}.*")):
        return None
    found = found._replace(file=str(site / names.MODULE), name=names.PACKAGE, version=listed.tensorflow)
    return build_row(found, patches={listed.tensorflow: [show(listed.python)]})


def installed_build(site: Path, listed: PartialStack, platform: Platform) -> Build | None:
    """Return the build that the files in `site` amount to; None if they hold no binaries."""
    row = installed_row(site, listed)
    return tensorflow_build(row)._replace(platform=platform) if row else None
