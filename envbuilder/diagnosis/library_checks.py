"""Check which libraries and tools an environment would really load: the driver's, CUDA's, Windows's and XLA's."""

import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from envbuilder.cuda.missing import missing_library
from envbuilder.cuda.names import DRIVER_FILES, ZLIB_DLL, file_name, needs_zlibwapi
from envbuilder.diagnosis.installed_stack import InstalledStack
from envbuilder.diagnosis.python_environment import PythonEnvironment
from envbuilder.frameworks.tensorflow.installed import runtime_dlls
from envbuilder.frameworks.tensorflow.xla_search import XlaSearch
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import TITLES
from envbuilder.system import processes

_PTXAS_SECONDS = 20


def check_driver_library(installed: InstalledStack) -> Iterator[Finding]:
    """Report a copy of the driver's library that is not the system's. It is stale the day the driver changes."""
    environment = installed.environment
    is_windows = installed.machine.os == "windows"
    name = DRIVER_FILES["windows" if is_windows else "linux"]
    loaded = installed.resolve(name)
    strays = _stray_drivers_on_windows(installed, name) if is_windows else _stray_drivers_on_linux(installed, name)
    for path in strays:
        if _is_reported_as_shadowing(path, installed.machine):
            continue
        can_be_deleted = is_windows or environment.owns(path)
        fix = f"delete or rename {path}" if can_be_deleted else f"take {path.parent} off LD_LIBRARY_PATH"
        if path == loaded:
            yield finding("libcuda-shadowed", "error", f"{path} is loaded in place of the driver's own library", fix)
        else:
            message = f"{path} may be loaded by some programs in place of the driver's own library"
            yield finding("libcuda-shadowed", "warning", message, fix)


def _stray_drivers_on_windows(installed: InstalledStack, name: str) -> list[Path]:
    """Return every copy outside System32, since programs differ in the order in which they search."""
    copies = [folder / name for folder in dict.fromkeys(installed.search_path) if (folder / name).is_file()]
    return [path for path in copies if path.parent.name.lower() != "system32"]


def _stray_drivers_on_linux(installed: InstalledStack, name: str) -> list[Path]:
    """Return the copy that is loaded, if it is a toolkit's stub or lies inside the environment."""
    path = installed.resolve(name)
    if path and ("stubs" in path.resolve().parts or installed.environment.owns(path)):
        return [path]
    return []


def _is_reported_as_shadowing(path: Path, machine: Machine) -> bool:
    return any(item.code == "libcuda-shadowed" and str(path) in item.message for item in machine.findings)


def check_cuda_libraries(installed: InstalledStack) -> Iterator[Finding]:
    """Report CUDA's libraries that are missing or come from the wrong place. Several with one fault are one finding."""
    by_code: dict[str, Finding] = {}
    for library, name in installed.wanted_files.items():
        item = _fault_of_library(library, installed)
        if not item:
            continue
        if first := by_code.get(item.code):
            item = first._replace(evidence=(*first.evidence, f"likewise {name}"))
        by_code[item.code] = item
    yield from by_code.values()


def _fault_of_library(library: str, installed: InstalledStack) -> Finding | None:
    environment = installed.environment
    name = installed.wanted_files[library]
    loaded = installed.resolved_files[library]
    own_folder = next((folder for folder in environment.library_folders if (folder / name).is_file()), None)
    if loaded:
        if own_folder and not environment.owns(loaded):
            message = f"{name} resolves to {loaded}, not to the environment's own in {own_folder}"
            return finding("library-outside", "warning", message, f"take {loaded.parent} off the library path")
        return None
    if own_folder:
        message = f"{name} is in {own_folder}, where {TITLES[installed.framework]} does not look"
        fix = f"{_command_that_adds_to_search_path(own_folder)}\nor: envbuilder create"
        return finding("library-missing", "error", message, fix)
    if other := installed.file_of_any_version(library):
        return missing_library(name, instead=other.name, evidence=f"found {other}")
    return missing_library(name)


def _command_that_adds_to_search_path(folder: Path) -> str:
    if sys.platform == "win32":
        return f'set "PATH={folder};%PATH%"'
    return f"export LD_LIBRARY_PATH={shlex.quote(str(folder))}:$LD_LIBRARY_PATH"


def check_windows_dlls(installed: InstalledStack) -> Iterator[Finding]:
    """Report several toolkits on PATH, and DLLs that are needed besides CUDA's and are missing."""
    if installed.machine.os != "windows" or installed.framework != "tensorflow":  # PyTorch brings its DLLs
        return
    yield from _several_toolkits(installed.environment)
    needed = runtime_dlls(installed.listed.release)
    if needs_zlibwapi(installed.cudnn):
        needed.append(ZLIB_DLL)
    for name in needed:
        if not installed.resolve(name) and (item := missing_library(name)):
            yield item


def _several_toolkits(environment: PythonEnvironment) -> Iterator[Finding]:
    any_runtime = file_name("cudart", "*", "windows")
    runtimes = [runtime for folder in environment.program_folders if (runtime := next(folder.glob(any_runtime), None))]
    if len(runtimes) > 1 and not environment.owns(runtimes[0].parent):
        message = f"{len(runtimes)} CUDA toolkits are on PATH, and DLLs of the same name come from the first"
        fix = "keep one on PATH, or use `envbuilder run`, which puts its own first"
        evidence = [f"{runtime.parent}: {runtime.name}" for runtime in runtimes]
        yield finding("several-toolkits", "warning", message, fix, *evidence)


def check_xla_tools(installed: InstalledStack) -> Iterator[Finding]:
    """Report that TensorFlow's XLA will not find libdevice or ptxas, or will take a ptxas from elsewhere."""
    environment = installed.environment
    build = installed.build
    if not build or not build.code or installed.framework != "tensorflow":
        return
    search = XlaSearch(
        build.minor, environment.variables, environment.prefix, environment.sites, environment.program_folders
    )
    if not search.uses_tools:
        return
    if not search.finds_libdevice():
        message = "XLA will not find libdevice.10.bc, so some operations and optimisers fail"
        yield finding("libdevice-missing", "warning", message, search.fix())

    ptxas = search.ptxas()
    if not ptxas:
        yield finding(
            "ptxas-missing", "warning" if search.needs_ptxas else "note", "XLA will find no ptxas", search.fix()
        )
    elif not environment.owns(ptxas):
        message = f"XLA may take {ptxas}, from outside the environment"
        if gpu := _gpu_unknown_to(ptxas, installed.machine):
            yield finding(
                "foreign-ptxas", "warning", f"{message}, which has no target for the {gpu.name}", search.fix()
            )
        elif search.own_root():
            yield finding("foreign-ptxas", "warning", message, search.fix())


def _gpu_unknown_to(ptxas: Path, machine: Machine) -> Gpu | None:
    """Return the first GPU that this ptxas does not list among its targets."""
    _, help_text, _ = processes.run([str(ptxas), "--help"], timeout=_PTXAS_SECONDS)
    for gpu in machine.gpus:
        if gpu.capability:
            major, minor = gpu.capability
            if f"sm_{major}{minor}" not in help_text:
                return gpu
    return None
