"""Read the files of one of an environment's frameworks and of its CUDA, and give the rules a catalogue of them."""

import functools
import os
import re
import sys
from pathlib import Path

from envbuilder.catalog.fatbin import main_code
from envbuilder.catalog.model import Build, Catalog, Library
from envbuilder.catalog.scanner import scan_binary
from envbuilder.cuda.names import CUDNN_CORES, NEEDED_LIBRARIES, file_name, library_of_file
from envbuilder.diagnosis.python_environment import PythonEnvironment
from envbuilder.diagnosis.search_path import linux_search_path, windows_search_path
from envbuilder.frameworks.installed import FILES_OF, site_with
from envbuilder.machine.model import Machine
from envbuilder.model.kinds import Framework, LibraryKind, Source
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import Numbers, numbers, parse_cudnn, show
from envbuilder.system import processes

# It runs in a process of its own, which a broken library may crash.
_PRINT_CUDNN_VERSION = """import ctypes, sys
library = ctypes.CDLL(sys.argv[1], **({"winmode": 0} if sys.platform == "win32" else {}))
print(library.cudnnGetVersion())"""
_CUDNN_SECONDS = 60
# The release in the runtime's full name, libcudart.so.11.2.152, or in the folder of a toolkit on Windows, v11.2.
_CUDA_IN_PATH = r"\.so\.(?P<file>\d+\.\d+)\.\d+$|[\\/]v(?P<folder>\d+\.\d+)[\\/]"


class InstalledStack:
    """One framework as an environment really holds it, with the CUDA that it would load on this machine.

    Each fact is worked out when a check first asks for it, so a failure costs only the checks that need it.
    """

    def __init__(
        self,
        framework: Framework,
        listed: PartialStack,
        environment: PythonEnvironment,
        machine: Machine,
        general_catalog: Catalog,
    ) -> None:
        self.framework = framework
        self.environment = environment
        self.machine = machine
        self.general_catalog = general_catalog
        self.listed = listed._replace(python=environment.version)  # what the names and versions of its packages say
        self.site = site_with(framework, environment.sites)
        self._files = FILES_OF[framework]

    @functools.cached_property
    def search_path(self) -> list[Path]:
        """The folders in which the framework looks for a library, in order."""
        environment = self.environment
        if sys.platform == "win32":
            of_loader = windows_search_path(environment.python, environment.program_folders)
            return [self.site / "torch" / "lib", *of_loader] if self.site and self.framework == "torch" else of_loader
        opener = self._files.cuda_opener(self.site) if self.site else None
        of_loader = linux_search_path(environment.python, opener, environment.variables)
        return [*of_loader, *environment.library_folders] if self._files.FINDS_OWN_LIBRARIES else of_loader

    def resolve(self, file_name: str) -> Path | None:
        """Return the file that would be loaded for this name."""
        return next((folder / file_name for folder in self.search_path if os.path.isfile(folder / file_name)), None)

    @functools.cached_property
    def build(self) -> Build | None:
        """The framework's build, scanned from its installed files."""
        if not self.site or not self.listed.version:
            return None
        build = self._files.installed_build(self.site, self.listed, self.machine.platform)
        source: Source = "conda" if self.listed.source == "conda" else "pypi"
        return build and build._replace(source=source, is_installed=True)

    @functools.cached_property
    def wanted_files(self) -> dict[str, str]:
        """The name of the file that the framework opens for each library."""
        if not self.build or not self.build.code:
            return {}
        return self._files.opened_files(self.build, self.machine.os)

    @functools.cached_property
    def resolved_files(self) -> dict[str, Path | None]:
        """The file that would be loaded for each library; None where there is none."""
        resolved = {library: self.resolve(name) for library, name in self.wanted_files.items()}
        if cudnn := resolved.get("cudnn"):  # it finds its own parts beside itself
            for library, name in self.wanted_files.items():
                beside = cudnn.with_name(name)
                if library.startswith("cudnn_") and not resolved[library] and beside.is_file():
                    resolved[library] = beside
        return resolved

    def file_of_any_version(self, library: str) -> Path | None:
        """Return a file of this library that the environment or the search path has, whatever its version."""
        pattern = file_name(library, "*", self.machine.os)
        for folder in (*self.environment.library_folders, *self.search_path):
            # The shortest name is the one that programs ask for.
            for path in sorted(folder.glob(pattern), key=lambda path: len(path.name)):
                if library_of_file(path.name) == library and path.is_file():
                    return path
        return None

    @functools.cached_property
    def cudnn(self) -> Numbers:
        """The version of the cuDNN that would be loaded; empty if unknown."""
        path = self.resolved_files.get("cudnn")
        if not path:
            return ()
        command = [sys.executable, "-I", "-c", _PRINT_CUDNN_VERSION, str(path)]
        _, output, _ = processes.run(command, env=self.environment.variables, timeout=_CUDNN_SECONDS)
        if not output.strip().isdecimal():
            return self.listed.cudnn
        answered = parse_cudnn(output)
        # The package's version has a fourth part, which the library does not tell.
        return self.listed.cudnn if self.listed.cudnn[:3] == answered else answered

    @functools.cached_property
    def cuda(self) -> Numbers:
        """The release of the CUDA runtime that would be loaded; empty if unknown."""
        path = self.resolved_files.get("cudart")
        if not path:
            return ()
        if named := re.search(_CUDA_IN_PATH, str(path.resolve())):
            return numbers(named["file"] or named["folder"])
        return self.listed.cuda if self.environment.owns(path) else ()

    @property
    def stack(self) -> PartialStack:
        """The stack as it would be loaded."""
        if not self.build:
            return self.listed
        # GPU code in the files outweighs a package name that says CPU.
        package = "" if self.build.code else self.listed.package
        return self.listed._replace(cuda=self.cuda, cudnn=self.cudnn, package=package)

    @functools.cached_property
    def catalog(self) -> Catalog:
        """The general catalogue, with the environment's own files in front."""
        general = self.general_catalog
        if not self.build:
            return general
        cudnn_core = next((library for library in CUDNN_CORES if library in self.resolved_files), "cudnn")
        cudnn = _scanned_library("cudnn", self.resolved_files.get(cudnn_core), self.cudnn, self.build.cuda[:1])
        cublas = _scanned_library("cublas", self.resolved_files.get("cublas"), self.cuda, self.cuda)
        own_libraries = [library for library in (cudnn, cublas) if library]
        # Where the libraries are found is checked for real here, so defects that only predict it are left out.
        section = general.of(self.build.framework)
        defects = [defect for defect in section.defects if not defect.is_remedied and defect.is_installable]
        section = section.copy_with(defects=defects, readers=section.readers._replace(runs=dict))
        return general.with_section(self.build.framework, section).with_build(self.build).with_libraries(own_libraries)

    def stack_as_far_as_known(self) -> PartialStack:
        """Return the stack, or only the listed one if reading the files fails."""
        try:
            return self.stack
        except Exception:  # a check has met the same failure, and reports it
            return self.listed

    def describe_resolved_files(self) -> list[str]:
        """Return a line for each main library that says which file would be loaded; none if reading the files fails."""
        try:
            resolved = self.resolved_files
        except Exception:  # a check has met the same failure, and reports it
            return []
        return [
            f"{self.wanted_files[library]}: {path.resolve() if path else 'not found'}"
            for library, path in resolved.items()
            if library in NEEDED_LIBRARIES
        ]


def _scanned_library(kind: LibraryKind, path: Path | None, version: Numbers, cuda: Numbers) -> Library | None:
    """Scan a library's file. None if there is no file, its version is unknown, or it holds no GPU code."""
    if not path or not version:
        return None
    with path.open("rb") as stream:
        code = main_code([scan_binary(stream).fatbin])
    if not code:
        return None
    return Library(
        kind=kind,
        package=kind,
        version=show(version),
        source=None,
        platform=None,
        cuda=cuda,
        grade="scanned",
        origin=str(path.resolve()),
        code=code,
    )
