"""What XLA, TensorFlow's compiler, needs of CUDA: one folder, laid out like a toolkit, that a flag names."""

import re
from collections.abc import Sequence
from pathlib import Path

FLAGS_VARIABLE = "XLA_FLAGS"
DATA_FOLDER_FLAG = "--xla_gpu_cuda_data_dir"
# Where XLA looks within that folder.
PROGRAMS_FOLDER = "bin"
BITCODE_FOLDER = "nvvm/libdevice"

_PROGRAMS = ("ptxas", "nvlink")
_BITCODE = "libdevice.10.bc"
_PACKAGED_BITCODE_FOLDERS = ("lib", "bin", BITCODE_FOLDER)  # each packaging of CUDA has its own


def programs_under(roots: Sequence[Path], suffix: str) -> list[Path]:
    """Return the programs that XLA runs, as far as these installations of CUDA have them. `suffix` is .exe or empty."""
    paths = [root / "bin" / (name + suffix) for root in roots for name in _PROGRAMS]
    return [path for path in paths if path.is_file()]


def bitcode_under(roots: Sequence[Path]) -> list[Path]:
    """Return each copy that these installations of CUDA have of the maths library that XLA compiles in."""
    paths = [root / folder / _BITCODE for root in roots for folder in _PACKAGED_BITCODE_FOLDERS]
    return [path for path in paths if path.is_file()]


def data_folder_flag(folder: Path) -> str:
    """Return the flag that points XLA at `folder`."""
    return f"{DATA_FOLDER_FLAG}={_quoted(folder.as_posix())}"


def _quoted(text: str) -> str:
    """Quote a flag's value where it needs that. XLA splits its flags at spaces, and reads quotes much like a shell."""
    if not re.search(r"""[\s'"]""", text):
        return text
    if "'" not in text:
        return f"'{text}'"
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
