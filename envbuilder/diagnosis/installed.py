"""Any Python environment, ours or not: its packages, and the files that TensorFlow's loader would find in it."""

from __future__ import annotations

import functools
import json
import os
import re
import shutil
import sys
from pathlib import Path

from envbuilder.catalog.objects import Reader, read_layout
from envbuilder.model.errors import InputError
from envbuilder.model.specifiers import normalise
from envbuilder.model.stack import ListedPackage
from envbuilder.model.versions import Numbers
from envbuilder.system import processes

# Python 2 must be able to run it too.
_ASK = "import json, sys; print(json.dumps([sys.prefix, list(sys.version_info[:2]), sys.path[1:], sys.executable]))"


def find_python(path: Path) -> Path:
    places = [path / name for name in ("bin/python", "bin/python3", "python.exe", "Scripts/python.exe")]
    python = next((place for place in (path, *places) if place.is_file()), None)
    if not python:
        raise InputError("no Python environment is there", where=str(path), hint="give its folder or its python")
    return python.absolute()


class PythonEnvironment:
    def __init__(self, python: Path, variables: dict[str, str]) -> None:
        self.python, self.variables = python, variables | {"PYTHONDONTWRITEBYTECODE": "1"}
        try:
            _, output, errors = processes.run([str(python), "-c", _ASK], env=self.variables, timeout=60)
            prefix, version, paths, _ = json.loads(output.strip().splitlines()[-1])
        except OSError as error:
            raise InputError(f"cannot be run: {error.strerror}", where=str(python)) from None
        except (ValueError, IndexError):
            raise InputError(f"does not start: {errors.strip()[-300:]}", where=str(python)) from None
        self.prefix: Path = Path(prefix).resolve()
        self.version: Numbers = tuple(version)
        self.sites = [Path(path) for path in paths if path.endswith("-packages") and os.path.isdir(path)]

    @functools.cached_property
    def packages(self) -> list[ListedPackage]:
        """conda's, then pip's. A package that conda installed is listed once."""
        names = (path.stem.rsplit("-", 2) for path in sorted(self.prefix.glob("conda-meta/*-*-*.json")))
        found: list[ListedPackage] = [ListedPackage("conda", name, version, build) for name, version, build in names]
        by_conda = {(normalise(name), version) for _, name, version, _ in found}
        for info in (path for site in reversed(self.sites) for path in sorted(site.glob("*-*.*-info"))):
            name, version = info.stem.split("-")[:2]
            installer = info / "INSTALLER"
            is_pips = installer.is_file() and installer.read_bytes().strip() in (b"pip", b"uv")
            if is_pips or (normalise(name), version) not in by_conda:
                found.append(ListedPackage("pip", normalise(name), version))
        return found

    @functools.cached_property
    def tensorflow_site(self) -> Path | None:
        return next((site for site in self.sites if (site / "tensorflow" / "__init__.py").exists()), None)

    def owns(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(root.resolve()) for root in (self.prefix, *self.sites))

    def path_folders(self) -> list[Path]:
        return [Path(folder) for folder in dict.fromkeys(self.variables.get("PATH", "").split(os.pathsep)) if folder]

    @functools.cached_property
    def search_path(self) -> list[Path]:
        """In the order in which the system's loader looks, for a library that TensorFlow opens."""
        if sys.platform == "win32":
            windows = Path(os.environ.get("WINDIR", "C:/Windows"))
            return [self.python.parent, windows / "System32", windows, Path.cwd(), *self.path_folders()]
        opener = (
            next(self.tensorflow_site.glob("tensorflow*/libtensorflow_framework.so*"), None)
            if self.tensorflow_site
            else None
        )
        (own, is_rpath), (pythons, is_inherited) = _search_entries(opener), _search_entries(self.python)
        origin = str(self.python.resolve().parent)
        variable = [
            Path(f.replace("$ORIGIN", origin)) for f in self.variables.get("LD_LIBRARY_PATH", "").split(":") if f
        ]
        # An RPATH comes before the variable and is inherited from Python. A RUNPATH comes after, and shuts that out.
        inherited = pythons if is_inherited and (is_rpath or not own) else []
        return [*(own if is_rpath else []), *inherited, *variable, *([] if is_rpath else own), *_system_folders()]

    def resolve(self, name: str) -> Path | None:
        return next((folder / name for folder in self.search_path if os.path.isfile(folder / name)), None)

    @functools.cached_property
    def library_folders(self) -> list[Path]:
        """Where the environment keeps CUDA's libraries, whether or not the loader looks there."""
        vendor = [
            folder for site in self.sites for kind in ("lib", "bin") for folder in sorted(site.glob(f"nvidia/*/{kind}"))
        ]
        return [*vendor, self.prefix / "lib", self.prefix / "Library" / "bin"]


def _search_entries(binary: Path | None) -> tuple[list[Path], bool]:
    if not binary:
        return [], False
    try:
        with binary.open("rb") as stream:
            layout = read_layout(Reader(stream))
    except (OSError, InputError):  # a shim script
        return [], False
    origin = str(binary.resolve().parent)
    entries = (entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for entry in layout.runpath)
    return [Path(os.path.normpath(entry)) for entry in entries if entry], layout.is_rpath


def _system_folders() -> list[Path]:
    ldconfig = shutil.which("ldconfig") or shutil.which("ldconfig", path="/sbin:/usr/sbin")
    listing = processes.run([ldconfig, "-p"], timeout=20)[1] if ldconfig else ""
    cached = re.findall(r"(?m)^\s*lib(?:cu|nv)\S+ \(libc6,x86-64.* => (.*)/[^/]+$", listing)
    return [Path(folder) for folder in dict.fromkeys([*cached, "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"])]
