"""What the NVIDIA driver says of the one GPU that the probe can see."""

import ctypes
import sys
from typing import NamedTuple, Optional

MIB = 2**20
WORKING_MIB = 2048  # enough for a framework's reserve and for loading cuDNN and cuBLAS
# From cuda.h.
_OUT_OF_MEMORY, _DEVICE_UNAVAILABLE = 2, 46
_COMPUTE_MODE = 20  # an attribute, which is 0 where any number of processes may compute


class GpuState(NamedTuple):
    """The driver's error number if it gave no context, or else the GPU's memory. Zero is what it does not say."""

    error: int
    compute_mode: int
    free_mib: int
    total_mib: int


def ask_driver() -> GpuState:
    """Look at the GPU from inside the context that the framework uses too, and leave that as it was."""
    context, mode, free, total = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_size_t(), ctypes.c_size_t()
    try:
        if sys.platform == "win32":
            driver = ctypes.WinDLL("nvcuda.dll")
        else:
            driver = ctypes.CDLL("libcuda.so.1")
        if driver.cuInit(0):
            raise OSError("the driver does not start")
        driver.cuDeviceGetAttribute(ctypes.byref(mode), _COMPUTE_MODE, 0)
        error = driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        if not error:
            driver.cuCtxPushCurrent_v2(context)
            driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
            driver.cuCtxPopCurrent_v2(ctypes.byref(context))
            driver.cuDevicePrimaryCtxRelease(0)
    except (OSError, AttributeError):  # a missing or damaged driver, which the steps will show
        error = 0
    return GpuState(error, mode.value, free.value // MIB, total.value // MIB)


def why_busy() -> Optional[str]:
    """Return why the GPU cannot take work now. Any other fault of the driver is left for the steps to show."""
    error, compute_mode, free, total = ask_driver()
    if error == _OUT_OF_MEMORY:
        return "its memory is full"
    if error == _DEVICE_UNAVAILABLE or (error and compute_mode):  # drivers have had several numbers for that
        return "another process holds it, or its compute mode allows none"
    if free < min(WORKING_MIB, total // 3):
        return "only {} of its {} MiB are free".format(free, total)
    return None
