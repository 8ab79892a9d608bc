"""Look for ptxas and libdevice where XLA would, which needs both to compile kernels while a program runs."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envbuilder.frameworks.tensorflow import releases, xla
from envbuilder.model.versions import Numbers

_FLAG_WITH_VALUE = rf"""{xla.DATA_FOLDER_FLAG}=(?:'([^']*)'|"([^"]*)"|(\S+))"""  # in either quotes, or bare
_TOOLKIT_VARIABLES = ("CUDA_DIR", "CUDA_HOME")
_USUAL_TOOLKIT = Path("/usr/local/cuda")


class XlaSearch(NamedTuple):
    """All that decides where XLA looks. A "root" is a folder laid out like a toolkit, with bin/ and nvvm/."""

    minor: Numbers  # TensorFlow's
    variables: Mapping[str, str]
    prefix: Path
    sites: list[Path]
    program_folders: list[Path]  # those on PATH

    @property
    def uses_tools(self) -> bool:
        """Whether this release looks for them at all."""
        return self.minor >= releases.FIRST_USING_PTXAS

    @property
    def needs_ptxas(self) -> bool:
        """Whether ordinary programs fail without ptxas."""
        return self.minor >= releases.FIRST_NEEDING_PTXAS

    def finds_libdevice(self) -> bool:
        """Return whether XLA will find libdevice. Where its flag names a root, it looks nowhere else."""
        roots = self._named_roots() or self._default_roots()
        return any(any(root.glob(f"{xla.BITCODE_FOLDER}/libdevice*.bc")) for root in roots)

    def ptxas(self) -> Path | None:
        """Return the ptxas that XLA will take."""
        folders = [root / "bin" for root in self._named_roots()]
        folders += self.program_folders
        folders += [root / "bin" for root in self._default_roots()]
        programs = (folder / name for folder in folders for name in ("ptxas", "ptxas.exe"))
        return next((program for program in programs if program.is_file()), None)

    def own_root(self) -> Path | None:
        """Return the root in which the environment has a ptxas of its own."""
        return next((root for root in (*self._wheel_roots(), self.prefix) if any(root.glob("bin/ptxas*"))), None)

    def fix(self) -> str:
        """Return the command that gives XLA the environment's own tools."""
        root = self.own_root()
        if root is None:
            return "envbuilder create"
        return f"export {xla.FLAGS_VARIABLE}={xla.DATA_FOLDER_FLAG}={shlex.quote(str(root))}"

    def _named_roots(self) -> list[Path]:
        """Return the root that XLA_FLAGS names last, if it names any."""
        flags = self.variables.get(xla.FLAGS_VARIABLE, "")
        values = ["".join(groups) for groups in re.findall(_FLAG_WITH_VALUE, flags)]
        return [Path(values[-1])] if values else []

    def _default_roots(self) -> list[Path]:
        toolkits = [Path(self.variables[name]) for name in _TOOLKIT_VARIABLES if self.variables.get(name)]
        return [*toolkits, _USUAL_TOOLKIT, *self._wheel_roots()]

    def _wheel_roots(self) -> list[Path]:
        if self.minor < releases.FIRST_WITH_CUDA_WHEELS:
            return []
        return [site / "nvidia" / "cuda_nvcc" for site in self.sites]
