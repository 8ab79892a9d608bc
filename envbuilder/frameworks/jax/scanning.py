"""Read from JAX's CUDA plugin what it was built with and for, and make its row of the catalogue."""

import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from envbuilder.catalog.archives import archive_errors, members
from envbuilder.catalog.fatbin import main_code
from envbuilder.catalog.harvest import pythons_named_in
from envbuilder.catalog.requirements import asked_on, merged, parse_all
from envbuilder.catalog.rows import code_row, file_row
from envbuilder.catalog.scanner import Binary, Scan, WantedFiles, scan
from envbuilder.catalog.scans import ReleaseRow
from envbuilder.cuda.packages import cudnn_wheel
from envbuilder.cuda.scanning import uses_cuda, with_only_cuda_needs
from envbuilder.frameworks.jax import names
from envbuilder.model.errors import InputError
from envbuilder.model.specifiers import declared_by, lowest_named

# The plugin comes in two wheels: XLA's runtime, and JAX's own kernels.
OWN_BINARY = r"(^|/)(jax_plugins/xla_cuda\d+|jax_cuda\d+_plugin)/[^/]+\.so$"
_CUDA_EXTRA = "with-cuda"  # of the plugin
_VERSIONS_MODULE = r"(^|/)jax_cuda\d+_plugin/_versions\.so$"
# No header ships. That module has a function for each library that only returns the version in its header, CUDA's
# and then cuDNN's. On x86-64 each is `mov $NUMBER, %edi; call PyLong_FromLong`.
_RETURNED_NUMBER = rb"\xbf(...\x00)\xe8"
_CUDA_NUMBERS = range(11_000, 20_000, 10)  # 12090 is 12.9
_CUDNN_8_NUMBERS = range(8_000, 9_000)  # 8906 is 8.9.6
_LATER_CUDNN_NUMBERS = range(90_000, 200_000)  # 91002 is 9.10.2


def scan_jax(path: Path, scratch: Path | None = None, binaries: str = OWN_BINARY) -> Scan:
    """Scan either wheel of the plugin, or an environment that holds both."""
    found = scan(path, WantedFiles(binaries, installed_package=r"jax_cuda\d+_plugin"), scratch)
    found = found._replace(binaries=tuple(filter(uses_cuda, map(with_only_cuda_needs, found.binaries))))
    with archive_errors(path):
        for member in members(path, _VERSIONS_MODULE):
            cuda, cudnn = built_with(member.stream.read())
            found = found._replace(cuda=cuda, cudnn=cudnn)
    return found


def principal_binaries(found: Scan) -> list[Binary]:
    """Return the plugin's own binaries."""
    return [binary for binary in found.binaries if re.search(OWN_BINARY, binary.path)]


def built_with(versions_module: bytes) -> tuple[str, str]:
    """Return the CUDA and the cuDNN that the plugin was built with. Both are empty if its code has another form."""
    returned = [int.from_bytes(each, "little") for each in re.findall(_RETURNED_NUMBER, versions_module, re.DOTALL)]
    for cuda, following in itertools.pairwise(returned):
        if cuda in _CUDA_NUMBERS and (cudnn := _cudnn_version(following)):
            return f"{cuda // 1000}.{cuda % 1000 // 10}", cudnn
    return "", ""


def _cudnn_version(number: int) -> str:
    if number in _CUDNN_8_NUMBERS:
        major, rest = divmod(number, 1000)
    elif number in _LATER_CUDNN_NUMBERS:
        major, rest = divmod(number, 10_000)
    else:
        return ""
    return f"{major}.{rest // 100}.{rest % 100}"


def jax_row(plugin: Scan, pythons: Sequence[str] = (), also_required: Iterable[str] = ()) -> ReleaseRow:
    """Return the catalogue's row for a scanned plugin. By default, its Pythons are those in the file's name.

    `also_required` is the metadata of jax and jaxlib. Whatever range they allow, the four packages get one version.
    """
    row = file_row(plugin)
    major = names.cuda_major_of_plugin(row["package"])
    if not major or row["package"] != names.plugin_packages(major)[0]:
        hint = "give the wheel of jax-cuda12-plugin or of jax-cuda13-plugin"
        raise InputError("does not say what JAX needs of CUDA", where=plugin.file, hint=hint)
    pythons = pythons or pythons_named_in([plugin.file])
    # Up to 0.4.28, it is an extra of jax that asks for NVIDIA's wheels.
    asked = asked_on(plugin.requires, row["platform"], pythons, _CUDA_EXTRA)
    asked += asked_on(also_required, row["platform"], pythons, f"cuda{major}")
    own = (names.BINARY_PACKAGE, *names.plugin_packages(major))
    of_others = [str(each) for each in parse_all(asked) if each.name not in own]
    requires = merged([*of_others, *(f"{package}=={plugin.version}" for package in own)])
    code = main_code(binary.fatbin for binary in principal_binaries(plugin))
    return {
        **row,
        "framework": names.FRAMEWORK,
        "date": "",
        "pythons": list(pythons),
        "code": code_row(code) if code else None,
        "inherits": "",
        "cuda": plugin.cuda or f"{major}.0",
        "cudnn": plugin.cudnn or _oldest_cudnn(requires, major) or "",
        "requires": requires,
    }


def _oldest_cudnn(requires: list[str], cuda_major: int) -> str | None:
    bounds = (bound for bound in declared_by(requires) if bound.name == cudnn_wheel(cuda_major))
    return next((lowest_named(bound.specifier) for bound in bounds), None)
