"""Make binaries/ anew, with NVIDIA's ptxas and nvFatbin from PyPI. Usage: python -m tools.hardware.regenerate [FOLDER]

A file's name ends in the CUDA version that a driver must have before it can be expected to read the file at all.
"""

import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.accepting import unpack_wheels
from tools.hardware import kernel
from tools.hardware.modules import BINARIES

# The oldest compiler for each target is used, so that the most drivers can read what it makes.
_COMPILERS = {
    (7, 8): "nvidia-cuda-nvcc-cu11==11.8.89",
    (8, 0): "nvidia-cuda-nvcc-cu12==12.0.140",
    (8, 8): "nvidia-cuda-nvcc-cu12==12.9.86",
}
_PACKER = "nvidia-nvfatbin-cu12==12.4.127"
_CUDA_FOR_FAT_BINARIES = "12.0"


class FatBinary(NamedTuple):
    cubins: tuple[str, ...] = ()
    ptx: bytes = b""
    label: str = ""  # the target under which the PTX is filed


_FAT_BINARIES = {
    "sass-only": FatBinary(("50", "61", "70", "80", "90")),
    "old-sass-and-ptx": FatBinary(("50",), kernel.ptx("50"), "50"),
    "new-sass-and-ptx": FatBinary(("86",), kernel.ptx("86"), "86"),
    # A driver that finds SASS must not mind PTX which it cannot read.
    "sass-and-future-ptx": FatBinary(("60", "75", "80", "90"), kernel.ptx("50", (9, 9)), "50"),
    # As in TensorFlow 2.17 to 2.20.
    "ptx-90a-labelled-90": FatBinary(("80",), kernel.ptx("90a"), "90"),
}


def cuda_to_read(target: str) -> str:
    """Return the oldest CUDA whose driver knows the format of this target's cubin.

    That is the start of its compiler's major, but for Blackwell: 12.8 brought a new ELF ABI, and 12.9 the families.
    """
    isa = kernel.TARGETS[target]
    if isa >= (8, 8):
        return "12.9"
    if isa >= (8, 6):
        return "12.8"
    return "12.0" if isa >= (8, 0) else "11.0"


def compile_cubins(scratch: Path) -> dict[str, bytes]:
    """Return the kernel's cubin for each target."""
    packages = {isa: unpack_wheels(scratch / wheel, wheel) for isa, wheel in _COMPILERS.items()}
    cubins = {}
    for target, isa in kernel.TARGETS.items():
        nvidia = next(package for newest, package in packages.items() if isa <= newest)
        (scratch / "kernel.ptx").write_bytes(kernel.ptx(target))
        # The names are relative, since ptxas may copy its arguments into the cubin.
        arguments = [f"-arch=sm_{target}", "kernel.ptx", "-o", "kernel.cubin"]
        subprocess.run([str(nvidia / "cuda_nvcc/bin/ptxas"), *arguments], cwd=scratch, check=True, capture_output=True)
        cubins[target] = (scratch / "kernel.cubin").read_bytes()
    return cubins


def pack(packer: ctypes.CDLL, content: FatBinary, cubins: dict[str, bytes]) -> bytes:
    """Return a fat binary. It is not compressed, so that every driver can unpack it."""

    def call(function: str, *arguments: object) -> None:
        if error := getattr(packer, function)(*arguments):
            raise RuntimeError(f"{function} gave error {error}")

    handle, size = ctypes.c_void_p(), ctypes.c_size_t()
    options = (ctypes.c_char_p * 2)(b"-64", b"-compress=false")
    call("nvFatbinCreate", ctypes.byref(handle), options, ctypes.c_size_t(len(options)))
    for target in content.cubins:
        cubin = cubins[target]
        call("nvFatbinAddCubin", handle, cubin, ctypes.c_size_t(len(cubin)), target.encode(), b"kernel")
    if content.ptx:
        length = ctypes.c_size_t(len(content.ptx) + 1)  # with the zero that ends it
        call("nvFatbinAddPTX", handle, content.ptx, length, content.label.encode(), b"kernel", b"")
    call("nvFatbinSize", handle, ctypes.byref(size))
    packed = ctypes.create_string_buffer(size.value)
    call("nvFatbinGet", handle, packed)
    call("nvFatbinDestroy", ctypes.byref(handle))
    return packed.raw


def regenerate(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        cubins = compile_cubins(Path(scratch))
        packer = ctypes.CDLL(str(unpack_wheels(Path(scratch, "packer"), _PACKER) / "nvfatbin/lib/libnvfatbin.so.12"))
        files = {f"sm_{target}.cuda-{cuda_to_read(target)}.cubin": cubin for target, cubin in cubins.items()}
        for name, content in _FAT_BINARIES.items():
            files[f"{name}.cuda-{_CUDA_FOR_FAT_BINARIES}.fatbin"] = pack(packer, content, cubins)

    folder.mkdir(exist_ok=True)
    for earlier in [*folder.glob("*.cubin"), *folder.glob("*.fatbin")]:
        earlier.unlink()
    for name, image in files.items():
        (folder / name).write_bytes(image)


if __name__ == "__main__":
    regenerate(Path(sys.argv[1]) if sys.argv[1:] else BINARIES)
