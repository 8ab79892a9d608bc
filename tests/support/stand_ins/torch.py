"""The stand-in `torch`.

STAND_IN_TORCH   "cpu" for a build without CUDA; "clash" for an optimizer that crashes if TensorFlow was imported first
STAND_IN_OPENS   a library that it opens by name as it is imported
"""

import ctypes
import os
import sys
from types import SimpleNamespace

from torch.core import convolution_gradients, convolve, first_gradient, gpu_names, numpy

__version__ = "stand-in"
_KIND = os.environ.get("STAND_IN_TORCH")
_CLASHES = _KIND == "clash" and "tensorflow" in sys.modules
if "STAND_IN_OPENS" in os.environ:
    ctypes.CDLL(os.environ["STAND_IN_OPENS"])


class Tensor:
    def __init__(self, values, device="cpu", parts=()):
        self.values, self.device, self.parts = values, device, parts

    def _with(self, values, *parts):
        return Tensor(values, self.device, parts)

    def to(self, device):
        return Tensor(self.values, device)

    def numpy(self):
        return self.values

    def detach(self):
        return self

    cpu = requires_grad_ = detach

    def permute(self, axes):
        return self._with(self.values.transpose(axes))

    def t(self):
        return self._with(self.values.T)

    def __getattr__(self, name):
        """tanh, exp and the like."""
        return lambda: self._with(getattr(numpy, name)(self.values))

    def __getitem__(self, where):
        return self._with(self.values[where])

    def __add__(self, other):
        return self._with(self.values + other.values)

    def __mul__(self, other):
        return self._with(self.values * other.values)

    def __matmul__(self, other):
        return self._with(self.values @ other.values, self, other)


def _conv2d(image, kernel):
    arrays = image.values.transpose(0, 2, 3, 1), kernel.values.transpose(2, 3, 1, 0)
    output = image._with(convolve(*arrays, image.device != "cpu").transpose(0, 3, 1, 2))

    def backward(upstream):
        for_image, for_kernel = convolution_gradients(*arrays, upstream.values.transpose(0, 2, 3, 1))
        image.grad = image._with(for_image.transpose(0, 3, 1, 2))
        kernel.grad = kernel._with(for_kernel.transpose(3, 2, 0, 1))

    output.backward = backward
    return output


def _mse_loss(product, targets):
    inputs, weights = product.parts
    return SimpleNamespace(backward=lambda: setattr(weights, "grad", first_gradient(inputs.values, targets.values)))


def _adam(parameters, lr):
    if _CLASHES:
        os.abort()
    (weights,) = parameters
    return SimpleNamespace(step=lambda: setattr(weights, "values", -lr * numpy.sign(weights.grad)))


def zeros(*shape, device, requires_grad):
    return Tensor(numpy.zeros(shape), device)


def full(shape, value, dtype, device):
    return Tensor(numpy.broadcast_to(value, shape), device)


from_numpy, float32 = Tensor, "float32"
version = SimpleNamespace(cuda=None if _KIND == "cpu" else "12.8")
backends = SimpleNamespace(cudnn=SimpleNamespace(version=lambda: 91002))
nn = SimpleNamespace(functional=SimpleNamespace(conv2d=_conv2d, mse_loss=_mse_loss))
optim = SimpleNamespace(Adam=_adam)
cuda = SimpleNamespace(
    init=gpu_names,
    is_available=lambda: bool(gpu_names()),
    device_count=lambda: len(gpu_names()),
    get_device_capability=lambda index: (),
)
