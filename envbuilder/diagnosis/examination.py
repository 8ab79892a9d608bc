"""Read an installed environment's TensorFlow and CUDA files, and give the rules a catalogue of those very files."""

from __future__ import annotations

import functools
import re
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

from envbuilder.catalog import entries, scanner
from envbuilder.catalog.model import Build, Catalog, Library, LibraryKind
from envbuilder.catalog.scans import BuildRow, CodeRow, code_from_row
from envbuilder.cuda.names import library_files, library_of_file
from envbuilder.diagnosis.installed import PythonEnvironment
from envbuilder.frameworks.tensorflow.catalog import tensorflow_build
from envbuilder.frameworks.tensorflow.identify import identify
from envbuilder.machine.model import Machine
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import Numbers, numbers, parse_cudnn, show
from envbuilder.system import processes

_CORE = r"^tensorflow(_core)?/(libtensorflow_(cc|framework)\.so[.\d]*|python/_pywrap_tensorflow_internal\.(so|pyd))$"
_VERSION = """import ctypes, sys
library = ctypes.CDLL(sys.argv[1], **({"winmode": 0} if sys.platform == "win32" else {}))
print(library.cudnnGetVersion())"""


class InstalledStack:
    """Each fact is worked out when a check first asks for it, so a failure costs only the checks that need it."""

    def __init__(self, installed: PythonEnvironment, machine: Machine, known: Catalog) -> None:
        self.installed, self.machine, self.known = installed, machine, known
        self.listed = identify(installed.packages)._replace(python=installed.version)

    @functools.cached_property
    def build(self) -> Build | None:
        site, version = self.installed.tensorflow_site, self.listed.tensorflow
        if not (site and version):
            return None
        scan = asdict(scanner.scan(site, _CORE)) | {
            "name": "tensorflow",
            "version": version,
            "file": str(site / "tensorflow"),
        }
        if not any(site.glob("tensorflow*/python/_pywrap_tensorflow_internal.*")):
            return None
        row = entries.entry(scan, {version: [show(self.installed.version)]})[1]
        row |= {"source": self.listed.source or "pypi", "platform": self.machine.platform}
        return tensorflow_build(cast(BuildRow, row))

    @functools.cached_property
    def wanted(self) -> dict[str, str]:
        """The files that TensorFlow opens, by library."""
        build = self.build
        return library_files(build.cuda, build.cudnn, self.machine.os) if build and build.code else {}

    @functools.cached_property
    def resolved(self) -> dict[str, Path | None]:
        found = {stem: self.installed.resolve(name) for stem, name in self.wanted.items()}
        if cudnn := found.get("cudnn"):  # it finds its own parts beside itself
            beside = {stem: cudnn.with_name(name) for stem, name in self.wanted.items() if stem.startswith("cudnn_")}
            found |= {stem: path for stem, path in beside.items() if not found[stem] and path.is_file()}
        return found

    def other_version(self, stem: str) -> Path | None:
        """The same library under another version, if that is what the environment or the search path has."""
        folders = [*self.installed.library_folders, *self.installed.search_path]
        pattern = f"{stem}64_*.dll" if self.machine.os == "windows" else f"lib{stem}.so.*"
        found = (path for folder in folders for path in sorted(folder.glob(pattern), key=lambda p: len(p.name)))
        return next((path for path in found if library_of_file(path.name) == stem and path.is_file()), None)

    @functools.cached_property
    def cudnn(self) -> Numbers | None:
        if not (path := self.resolved.get("cudnn")):
            return None
        _, output, _ = processes.run(
            [sys.executable, "-I", "-c", _VERSION, str(path)], env=self.installed.variables, timeout=60
        )
        asked = parse_cudnn(output) if output.strip().isdecimal() else None
        listed = self.listed.cudnn
        return listed if listed and (not asked or listed[:3] == asked) else asked

    @functools.cached_property
    def cuda(self) -> Numbers | None:
        if not (path := self.resolved.get("cudart")):
            return None
        named = re.search(r"\.so\.(\d+\.\d+)\.\d+$|[\\/]v(\d+\.\d+)[\\/]", str(path.resolve()))
        return numbers(named[1] or named[2]) if named else self.listed.cuda if self.installed.owns(path) else None

    def _library(self, kind: LibraryKind, path: Path | None, version: Numbers | None, cuda: Numbers) -> list[Library]:
        if not (path and version):
            return []
        with path.open("rb") as stream:
            code = code_from_row(cast(CodeRow, entries.summarise([scanner.scan_binary(stream)], "fatbin")))
        return (
            [Library(kind, kind, show(version), None, None, cuda, "scanned", str(path.resolve()), code)] if code else []
        )

    @functools.cached_property
    def catalog(self) -> Catalog:
        if not self.build:
            return self.known
        core = next(
            (self.resolved[stem] for stem in ("cudnn_ops", "cudnn_ops_infer", "cudnn") if stem in self.resolved), None
        )
        own = self._library("cudnn", core, self.cudnn, self.build.cuda[:1])
        own += self._library("cublas", self.resolved.get("cublas"), self.cuda, self.cuda or ())
        # Where the libraries are found is checked for real here, so defects that only predict it are left out.
        defects = [defect for defect in self.known.defects if not defect.is_remedied and defect.is_installable]
        return replace(
            self.known,
            builds=[self.build, *self.known.builds],
            libraries=own + self.known.libraries,
            defects=defects,
            runs={},
        )

    @property
    def stack(self) -> PartialStack:
        if not self.build:
            return self.listed
        return self.listed._replace(
            cuda=self.cuda or (), cudnn=self.cudnn or (), package="" if self.build.code else self.listed.package
        )

    def summary(self) -> PartialStack:
        """The stack, or as much of it as can be had when reading the files fails; a check then reports why."""
        try:
            return self.stack
        except Exception:
            return self.listed

    def details(self) -> list[str]:
        """Which file each library resolves to. Empty if no check got as far as that."""
        found: dict[str, Path | None] = vars(self).get("resolved", {})
        return [
            f"{self.wanted[stem]}: {path.resolve() if path else 'not found'}"
            for stem, path in found.items()
            if "_" not in stem
        ]
