"""The stand-in `jax`. Like the real one it takes the CPU without a word: under JAX_PLATFORMS, or if its plugin fails.

STAND_IN_PLUGIN_ERROR   what the plugin raises as it starts
"""

import functools
import importlib
import logging
import os
from types import SimpleNamespace

from jax.core import convolution_gradients, convolve, first_gradient, gpu_names
from jax.core import numpy as _numpy

__version__ = "stand-in"
_settings = {"jax_platforms": os.environ.get("JAX_PLATFORMS")}


@functools.cache
def devices():
    try:
        importlib.import_module("jax_cuda12_plugin._versions")
        if "STAND_IN_PLUGIN_ERROR" in os.environ:
            raise RuntimeError(os.environ["STAND_IN_PLUGIN_ERROR"])
        gpus = [] if _settings["jax_platforms"] == "cpu" else gpu_names()
    except (ImportError, RuntimeError):
        logging.getLogger("jax._src.xla_bridge").exception("Jax plugin configuration error")
        gpus = []
    return [SimpleNamespace(platform="gpu") for _ in gpus] or [SimpleNamespace(platform="cpu")]


class Array(_numpy.ndarray):
    def devices(self):
        return devices()[:1]


def device_put(values):
    return _numpy.asarray(values).view(Array)


def _conv(image, kernel, *arguments, **options):
    return device_put(convolve(image, kernel, devices()[0].platform == "gpu"))


def vjp(function, image, kernel):
    return function(image, kernel), lambda upstream: map(device_put, convolution_gradients(image, kernel, upstream))


def grad(loss):
    return lambda weights, inputs, targets: first_gradient(inputs, targets)


def jit(function):
    return function


device_get = _numpy.asarray
config = SimpleNamespace(update=_settings.__setitem__)
lax = SimpleNamespace(conv_general_dilated=_conv)
numpy = SimpleNamespace(
    **{name: getattr(_numpy, name) for name in ("tanh", "sqrt", "exp", "zeros")},
    matmul=lambda first, second, precision: first @ second,
    full=lambda shape, value, kind: device_put(_numpy.broadcast_to(value, shape)),
)
