"""The stand-in `tensorflow`.

STAND_IN_KERAS      "missing" for a Keras that cannot be imported, "idle" for one whose training changes nothing
STAND_IN_LARGEST    the bytes in the largest tensor that can be allocated

Like the real one, it cannot compute at all while it can see a GPU that gives no context.
"""

import contextlib
import ctypes
import os
from types import SimpleNamespace

from tensorflow.core import convolution_gradients, convolve, first_gradient, gpu_names, numpy

__version__ = "stand-in"
_devices = ["/device:CPU:0"]


def _start_on_every_gpu():
    driver = ctypes.CDLL("libcuda.so.1") if gpu_names() else None
    for index in range(len(gpu_names())):
        if error := driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), index):
            raise RuntimeError(f"cuDevicePrimaryCtxRetain gave {error}")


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


def _conv2d(image, kernel, strides, padding):
    return Tensor(convolve(image.values, kernel.values, "GPU" in _devices[-1]))


class GradientTape(contextlib.nullcontext):
    """Knows the gradients of one convolution."""

    def __enter__(self):
        return self

    def watch(self, tensors):
        pass

    def gradient(self, output, sources, upstream):
        image, kernel = (source.values for source in sources)
        return list(map(Tensor, convolution_gradients(image, kernel, upstream.values)))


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
        gradient = first_gradient(inputs, targets)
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
config = SimpleNamespace(experimental=SimpleNamespace(list_physical_devices=lambda kind: gpu_names()))
