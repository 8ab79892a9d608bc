"""The CUDA libraries that are loaded in this process: which files they are, and which versions."""

import ctypes
import os
import re
import sys
from typing import Any, List, NamedTuple, Optional, Sequence

_LONGEST_WINDOWS_PATH = 32768
_MOST_WINDOWS_MODULES = 4096
# A call to one of these makes cuDNN open the part that has it, as a convolution would. The first four are cuDNN 8's.
_CUDNN_PART_CHECKS = ("OpsInfer", "CnnInfer", "OpsTrain", "CnnTrain", "Graph", "Ops", "Cnn")


class Loaded(NamedTuple):
    """A library in this process."""

    stem: str  # such as cublas or cudnn_ops
    path: str


def loaded_as(stem: str, name: str) -> Loaded:
    """Return the library that is already in this process under the file name `name`."""
    if sys.platform == "win32":
        return Loaded(stem, _file_of_module(_module_handle(name)))
    # A handle points at the loader's link_map, whose second field is the file's name.
    link_map = ctypes.cast(_handle_of(name)._handle, ctypes.POINTER(ctypes.c_char_p))
    return Loaded(stem, os.fsdecode(link_map[1]))


def loaded_among(stems: Sequence[str]) -> List[Loaded]:
    """Return each library in this process whose name starts with one of `stems`. A wheel may add a hash to it."""
    pattern = r"(?:lib)?((?:{})\w*?)(?:-[0-9a-f]{{8}})?(?:\.so[.\d]*|64_\w+\.dll)$".format("|".join(stems))
    named = [(re.match(pattern, os.path.basename(path)), path) for path in _loaded_files()]
    return [Loaded(found.group(1), path) for found, path in named if found]


def version_of(library: Loaded) -> Optional[str]:
    """Return a library's version, if it is one of those that answer without a driver."""
    if library.stem == "cudnn":
        get_version = _handle_of(library.path).cudnnGetVersion
        get_version.restype = ctypes.c_size_t
        number = get_version()
        base = 10000 if number >= 90000 else 1000
        return "{}.{}.{}".format(number // base, number % base // 100, number % 100)
    if library.stem not in ("cublas", "cufft", "curand", "cusolver", "cusparse"):
        return None
    parts = [ctypes.c_int() for _ in range(3)]
    for index, part in enumerate(parts):
        getattr(_handle_of(library.path), library.stem + "GetProperty")(index, ctypes.byref(part))
    return ".".join(str(part.value) for part in parts)


def have_cudnn_open_its_parts(cudnn: Loaded) -> None:
    """Have cuDNN open its other files by its own search. It aborts if it cannot, and 8.5 needs a driver for it."""
    for part in _CUDNN_PART_CHECKS:
        check = getattr(_handle_of(cudnn.path), "cudnn{}VersionCheck".format(part), None)
        if check:
            check()


def open_as_part_of(library: Loaded, name: str) -> None:
    """Open a file as `library` would: from the loader's search path, or else from its own folder."""
    try:
        ctypes.CDLL(name)
    except OSError:
        ctypes.CDLL(os.path.join(os.path.dirname(library.path), name))


def _handle_of(name: str) -> Any:
    """Return a library that is loaded already, and load nothing."""
    if sys.platform == "win32":
        return ctypes.CDLL(name, handle=_module_handle(name))
    return ctypes.CDLL(name, mode=os.RTLD_NOLOAD)


if sys.platform == "win32":

    def _module_handle(name: str) -> Any:
        kernel = ctypes.WinDLL("kernel32")
        kernel.GetModuleHandleW.restype = ctypes.c_void_p
        return kernel.GetModuleHandleW(name)

    def _file_of_module(handle: Any) -> str:
        path = ctypes.create_unicode_buffer(_LONGEST_WINDOWS_PATH)
        ctypes.WinDLL("kernel32").GetModuleFileNameW(ctypes.c_void_p(handle), path, len(path))
        return str(path.value)

    def _loaded_files() -> List[str]:
        handles, used = (ctypes.c_void_p * _MOST_WINDOWS_MODULES)(), ctypes.c_ulong()
        this_process = ctypes.c_void_p(-1)
        ctypes.WinDLL("psapi").EnumProcessModules(this_process, handles, ctypes.sizeof(handles), ctypes.byref(used))
        return [_file_of_module(handle) for handle in handles if handle]

else:

    def _loaded_files() -> List[str]:
        with open("/proc/self/maps", "rb") as maps:
            rows = [line.rstrip(b"\n").split(None, 5) for line in maps]
        return sorted({os.fsdecode(row[5]) for row in rows if len(row) > 5})
