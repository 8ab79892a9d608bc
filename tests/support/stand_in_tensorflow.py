"""The `tensorflow` of the working stand-in wheel: as much of TensorFlow as the probe uses, computed with NumPy.

It lists the simulated driver's GPUs, so the real probe passes on them. It shows nothing about any real GPU.

STAND_IN_SITE       a folder that holds the real NumPy
STAND_IN_WRONG_ON   a part of a GPU's name; on that GPU the convolution gives wrong numbers
STAND_IN_KERAS      "missing" for a Keras that cannot be imported, "idle" for one whose training changes nothing
STAND_IN_LARGEST    the bytes in the largest tensor that can be allocated

Like the real one, it cannot compute at all while it can see a GPU that gives no context.
"""

import contextlib
import ctypes
import importlib
import os
import sys
from types import SimpleNamespace

sys.path.insert(0, os.environ["STAND_IN_SITE"])
numpy = importlib.import_module("numpy")
del sys.path[0]

__version__ = "stand-in"
_devices = ["/device:CPU:0"]


def _gpu_names():
    try:
        driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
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


def _start_on_every_gpu():
    driver = ctypes.CDLL("libcuda.so.1") if _gpu_names() else None
    for index in range(len(_gpu_names())):
        if error := driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), index):
            raise RuntimeError(f"cuDevicePrimaryCtxRetain gave {error}")


def _is_wrong_here():
    _, kind, index = _devices[-1].split(":")
    wrong_on = os.environ.get("STAND_IN_WRONG_ON")
    return bool(wrong_on) and kind == "GPU" and wrong_on in _gpu_names()[int(index)]


class Tensor:
    def __init__(self, values):
        self.values, self.device = numpy.asarray(values), _devices[-1]

    def numpy(self):
        return self.values

    def __add__(self, other):
        return Tensor(self.values + getattr(other, "values", other))

    def __mul__(self, other):
        return Tensor(self.values * other.values)


@contextlib.contextmanager
def device(name):
    _devices.append(name)
    try:
        yield
    finally:
        _devices.pop()


def _windows(image, height, width):
    return numpy.lib.stride_tricks.sliding_window_view(image, (height, width), axis=(1, 2))


def _conv2d(image, kernel, strides, padding):
    output = numpy.einsum("nhwcij,ijco->nhwo", _windows(image.values, *kernel.values.shape[:2]), kernel.values)
    return Tensor(output * 2 if _is_wrong_here() else output)


class GradientTape(contextlib.nullcontext):
    """Knows the gradients of one convolution."""

    def __enter__(self):
        return self

    def watch(self, tensors):
        pass

    def gradient(self, output, sources, upstream):
        image, kernel = (source.values for source in sources)
        height, width = kernel.shape[:2]
        padded = numpy.pad(upstream.values, ((0, 0), (height - 1,) * 2, (width - 1,) * 2, (0, 0)))
        for_image = numpy.einsum("nhwoij,ijco->nhwc", _windows(padded, height, width), kernel[::-1, ::-1])
        for_kernel = numpy.einsum("nhwcij,nhwo->ijco", _windows(image, height, width), upstream.values)
        return [Tensor(for_image), Tensor(for_kernel)]


def _elementwise(operation):
    return lambda tensor: Tensor(operation(tensor.values))


def matmul(first, second, transpose_b):
    return Tensor(first.values @ second.values.T)


def function(body, autograph, jit_compile=False):
    return body


def constant(values):
    _start_on_every_gpu()
    return Tensor(values)


def fill(shape, value):
    if 4 * numpy.prod(shape, dtype=float) > float(os.environ.get("STAND_IN_LARGEST", "inf")):
        raise MemoryError("OOM when allocating tensor")
    return Tensor(numpy.broadcast_to(value, shape))


def slice(tensor, start, size):
    (row, column), (rows, columns) = start, size
    return Tensor(tensor.values[row : row + rows, column : column + columns])


class _Dense:
    """A layer, and the model that has only it. It learns by one step of Adam on the mean squared error."""

    def __init__(self, units, **options):
        self.weights = None

    def __call__(self, inputs):
        return self

    def compile(self, optimizer, loss):
        pass

    def fit(self, inputs, targets, **options):
        gradient = -2 * inputs.T @ targets / targets.size
        rate = 0 if os.environ.get("STAND_IN_KERAS") == "idle" else 0.001
        self.weights = -rate * gradient / (numpy.abs(gradient) + 1e-7)

    def get_weights(self):
        return [self.weights]


if os.environ.get("STAND_IN_KERAS") != "missing":
    keras = SimpleNamespace(
        layers=SimpleNamespace(Dense=_Dense), Input=lambda shape, dtype: None, Model=lambda inputs, layer: layer
    )
identity = Tensor
tanh, sqrt, exp, sin = map(_elementwise, (numpy.tanh, numpy.sqrt, numpy.exp, numpy.sin))
load_op_library = ctypes.CDLL
nn = SimpleNamespace(conv2d=_conv2d)
test = SimpleNamespace(is_built_with_cuda=lambda: True)
errors = SimpleNamespace(OpError=RuntimeError, ResourceExhaustedError=MemoryError)
config = SimpleNamespace(experimental=SimpleNamespace(list_physical_devices=lambda kind: _gpu_names()))
