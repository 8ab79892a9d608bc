"""What the stand-ins share: NumPy, the simulated driver's GPUs, and a convolution."""

import ctypes
import importlib
import os
import sys

sys.path.insert(0, os.environ["STAND_IN_SITE"])
numpy = importlib.import_module("numpy")
del sys.path[0]


def gpu_names():
    try:
        driver, count = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"), ctypes.c_int()
    except OSError:
        return []
    driver.cuInit(0)
    driver.cuDeviceGetCount(ctypes.byref(count))
    names = []
    for index in range(count.value):
        handle, name = ctypes.c_int(), ctypes.create_string_buffer(256)
        driver.cuDeviceGet(ctypes.byref(handle), index)
        driver.cuDeviceGetName(name, 255, handle)
        names.append(name.value.decode())
    return names


def _windows(image, height, width):
    return numpy.lib.stride_tricks.sliding_window_view(image, (height, width), axis=(1, 2))


def convolve(image, kernel, is_on_gpu):
    output = numpy.einsum("nhwcij,ijco->nhwo", _windows(image, *kernel.shape[:2]), kernel)
    wrong_on = os.environ.get("STAND_IN_WRONG_ON")
    return output * 2 if is_on_gpu and wrong_on and wrong_on in gpu_names()[0] else output


def convolution_gradients(image, kernel, upstream):
    height, width = kernel.shape[:2]
    padded = numpy.pad(upstream, ((0, 0), (height - 1,) * 2, (width - 1,) * 2, (0, 0)))
    for_image = numpy.einsum("nhwoij,ijco->nhwc", _windows(padded, height, width), kernel[::-1, ::-1])
    for_kernel = numpy.einsum("nhwcij,nhwo->ijco", _windows(image, height, width), upstream)
    return for_image, for_kernel


def first_gradient(inputs, targets):
    """That of the mean squared error, for a linear layer whose weights are zero."""
    return -2 * inputs.T @ targets / targets.size
