"""The child of part 2: load modules on one GPU through the driver, and then launch those that loaded.

It answers after every call that matters, so that a crash or a hang can be laid at the right module's door.
"""

import ctypes
import json
import os
import sys

from envbuilder.model.documents import Json
from tools.hardware import kernel
from tools.hardware.answers import answer

_NO_ERROR_DIALOGS = 0x8003


def enter_context(driver: ctypes.CDLL, position: int) -> int:
    """Make a GPU's context the current one. Like every call here, it returns the driver's error number."""
    device, context = ctypes.c_int(), ctypes.c_void_p()
    return int(
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), position)
        or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
        or driver.cuCtxPushCurrent_v2(context)
    )


def load(driver: ctypes.CDLL, image: bytes, function: ctypes.c_void_p) -> int:
    """Load a module and find its kernel, since a driver may put some of its checks off until then."""
    module = ctypes.c_void_p()
    return int(
        driver.cuModuleLoadData(ctypes.byref(module), image)
        or driver.cuModuleGetFunction(ctypes.byref(function), module, kernel.NAME.encode())
    )


def launch(driver: ctypes.CDLL, function: ctypes.c_void_p, number: int) -> Json:
    """Run the kernel in one thread, and return the error number and the value that was read back."""
    address, argument, value = ctypes.c_uint64(), ctypes.c_uint32(number), ctypes.c_uint32()
    size = ctypes.c_size_t(ctypes.sizeof(value))
    parameters = (ctypes.c_void_p * 2)(ctypes.addressof(address), ctypes.addressof(argument))
    grid = block = (1, 1, 1)
    error = (
        driver.cuMemAlloc_v2(ctypes.byref(address), size)
        or driver.cuMemsetD32_v2(address, 0, ctypes.c_size_t(1))
        or driver.cuLaunchKernel(function, *grid, *block, 0, None, parameters, None)
        or driver.cuMemcpyDtoH_v2(ctypes.byref(value), address, size)  # which waits for the kernel
    )
    return {"error": error, "value": value.value}


def main(request: Json) -> None:
    driver = ctypes.CDLL(request["library"])
    loads: list[int] = []
    launches: Json = {}
    so_far = {"context": enter_context(driver, request["position"]), "loads": loads, "launches": launches}
    answer(so_far)
    if so_far["context"]:
        return

    images = {name: bytes.fromhex(digits) for name, digits in request["images"].items()}  # the driver may keep them
    functions = {}
    for name, image in images.items():
        function = ctypes.c_void_p()
        loads.append(load(driver, image, function))
        answer(so_far)
        if not loads[-1]:
            functions[name] = function
    # These come last, since a kernel that faults spoils the context.
    for name, function in functions.items():
        launches[name] = launch(driver, function, request["number"])
        answer(so_far)


if __name__ == "__main__":
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(_NO_ERROR_DIALOGS)
    main(json.load(sys.stdin))
    os._exit(0)  # unloading a broken driver can hang
