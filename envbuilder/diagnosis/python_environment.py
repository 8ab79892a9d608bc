"""Any Python environment, ours or not: its packages, and the folders that hold its libraries."""

import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path

from envbuilder.frameworks.names import framework_of
from envbuilder.model.channels import Channel, channel_among
from envbuilder.model.errors import InputError
from envbuilder.model.package_names import pypi_name
from envbuilder.model.specifiers import normalise
from envbuilder.model.stack import ListedPackage
from envbuilder.model.versions import Numbers
from envbuilder.system import processes

# Python 2 must be able to run it too.
_DESCRIBE_SCRIPT = "import json, sys; print(json.dumps([sys.prefix, list(sys.version_info[:2]), sys.path[1:]]))"
_START_SECONDS = 60
_LONGEST_QUOTE = 300


class PythonEnvironment:
    """A Python and the variables that it is run with."""

    def __init__(self, python: Path, variables: dict[str, str]) -> None:
        """Ask the Python where it lives and where its packages are."""
        self.python = python
        self.variables = variables | {"PYTHONDONTWRITEBYTECODE": "1"}
        command = [str(python), "-c", _DESCRIBE_SCRIPT]
        try:
            _, output, errors = processes.run(command, env=self.variables, timeout=_START_SECONDS)
            prefix, version, import_path = json.loads(output.strip().splitlines()[-1])
        except OSError as error:
            raise InputError(f"cannot be run: {error.strerror}", where=str(python)) from None
        except (ValueError, IndexError):
            raise InputError(f"does not start: {errors.strip()[-_LONGEST_QUOTE:]}", where=str(python)) from None
        self.prefix: Path = Path(prefix).resolve()
        self.version: Numbers = tuple(version)
        self.sites = [Path(folder) for folder in import_path if folder.endswith("-packages") and os.path.isdir(folder)]

    @functools.cached_property
    def packages(self) -> list[ListedPackage]:
        """conda's packages, then pip's. One that conda installed is listed once."""
        found = list(self._conda_packages())
        from_conda = {(pypi_name(package.name), package.version) for package in found}
        # Of two packages with one name the later counts, and Python takes the one in the earlier folder.
        for site in reversed(self.sites):
            for info_folder in sorted(site.glob("*-*.*-info")):
                name, version, *_ = info_folder.stem.split("-")
                if _is_from_pip(info_folder) or (normalise(name), version) not in from_conda:
                    found.append(ListedPackage("pip", normalise(name), version))
        return found

    def _conda_packages(self) -> Iterator[ListedPackage]:
        for record in sorted(self.prefix.glob("conda-meta/*-*-*.json")):
            name, version, build = record.stem.rsplit("-", 2)
            channel = _channel_in(record) if framework_of(pypi_name(name)) else "unknown"  # the records are large
            yield ListedPackage("conda", name, version, build, channel)

    @property
    def program_folders(self) -> list[Path]:
        """The folders on PATH, each once."""
        folders = dict.fromkeys(self.variables.get("PATH", "").split(os.pathsep))
        return [Path(folder) for folder in folders if folder]

    @functools.cached_property
    def library_folders(self) -> list[Path]:
        """The folders in which the environment keeps CUDA's libraries, whether or not the loader looks there."""
        of_wheels: list[Path] = []
        for site in self.sites:
            of_wheels += sorted(site.glob("nvidia/*/lib"))
            of_wheels += sorted(site.glob("nvidia/*/bin"))
        return [*of_wheels, self.prefix / "lib", self.prefix / "Library" / "bin"]

    def owns(self, path: Path) -> bool:
        """Return whether a file, with its links followed, lies inside the environment."""
        return any(path.resolve().is_relative_to(root.resolve()) for root in (self.prefix, *self.sites))


def _channel_in(record: Path) -> Channel:
    """Return the channel that an installed conda package's record names."""
    try:
        return channel_among([json.loads(record.read_bytes())["channel"] or ""])
    except (OSError, ValueError, KeyError, TypeError):
        return "unknown"


def _is_from_pip(info_folder: Path) -> bool:
    installer = info_folder / "INSTALLER"
    return installer.is_file() and installer.read_bytes().strip() in (b"pip", b"uv")
