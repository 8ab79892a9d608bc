"""How JAX, from 0.4, takes the probe's steps. This runs inside the environment, in the syntax of Python 3.6."""

import contextlib
import glob
import importlib
import logging
import os
import re
import sys
from typing import Any, List, Optional, Sequence, Tuple

from envbuilder.frameworks.probing.libraries import Loaded
from envbuilder.frameworks.probing.protocol import Failure, describe
from envbuilder.frameworks.probing.steps import LEARNING_RATE, Array, Imported, Probe, Request, Tensor, not_loaded

# The function by which JAX's plugin asks each library for its version, which makes it open the library.
_VERSION_FUNCTIONS = {
    "cudart": "cuda_runtime_get_version",
    "cublas": "cublas_get_version",
    "cufft": "cufft_get_version",
    "cudnn": "cudnn_get_version",
    "cusparse": "cusparse_get_version",  # last, since it crashes if the library is missing
}
_PLATFORM_VARIABLES = ("JAX_PLATFORMS", "JAX_PLATFORM_NAME")
# Without one of these, later releases do not even try the GPU.
_DEVICE_FILES = ("/dev/nvidia0", "/dev/nvidiactl", "/dev/dxg")
_OLDEST_RELEASE = (0, 4)  # before it, an array does not list its devices
_ADAM_EPSILON = 1e-8


class _Complaints(logging.Handler):
    """Keeps what JAX logs about its CUDA back end, since it then goes on without one."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.errors: List[str] = []
        self.warnings: List[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)  # as Python does while there is no handler
        error = record.exc_info[1] if record.exc_info else None
        if error:
            self.errors.append(describe(error))
        else:
            self.warnings.append(record.getMessage())


class JaxProbe(Probe):
    TITLE = "JAX"
    CPU = "cpu"
    GPU = "gpu"
    jax: Any = None

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._complaints = _Complaints()

    def load(self) -> Imported:
        import jax

        self.jax = jax
        release = tuple(map(int, re.findall(r"\d+", jax.__version__)))
        if release and release < _OLDEST_RELEASE:
            message = "JAX {} is older than the checks cover, which start at {}.{}"
            raise Failure(message.format(jax.__version__, *_OLDEST_RELEASE))
        logging.getLogger("jax._src.xla_bridge").addHandler(self._complaints)
        if not self.request.gpu:  # the plugin raises if the machine has GPUs and all are hidden
            jax.config.update("jax_platforms", self.CPU)
        has_cuda = bool(_versions_module() or _module_matching("jaxlib/cuda/*.so"))
        return Imported(jax.__version__, jax.__file__, has_cuda, "no CUDA plugin is installed, so it uses the CPU")

    def open_libraries(self) -> Tuple[List[Loaded], List[str]]:
        with contextlib.suppress(Exception):  # which the step `devices` will report
            self.jax.devices()
        module = _versions_module()
        if not module:  # so only what it has opened by itself can be seen
            return self.with_cudnn_parts()
        try:
            versions = importlib.import_module(module)
        except ImportError as error:
            return [], ["JAX's CUDA plugin cannot be loaded: " + describe(error)]
        for stem, function in _VERSION_FUNCTIONS.items():
            try:
                if hasattr(versions, function):
                    getattr(versions, function)()
            except Exception as error:  # some need a driver too
                if all(library.stem != stem for library in self.loaded_libraries()):
                    return self.loaded_libraries(), [not_loaded(self.request.files.get(stem, stem), error)]
        return self.with_cudnn_parts()

    def list_gpus(self) -> List[Sequence[int]]:
        devices = self.jax.devices()  # those that a program gets without asking
        if devices[0].platform != self.GPU:
            raise Failure("JAX fell back to the CPU: " + self._why_on_the_cpu())
        capabilities = [getattr(device, "compute_capability", "") for device in devices]
        return [[int(part) for part in re.findall(r"\d+", str(each))] for each in capabilities]

    def _why_on_the_cpu(self) -> str:
        for name in _PLATFORM_VARIABLES:
            if os.environ.get(name, "").startswith(self.CPU):
                return "{} is set to {}".format(name, os.environ[name])
        complaint = self._complaint()
        if complaint:
            return complaint
        if not any(map(os.path.exists, _DEVICE_FILES)):
            return "it looks for {}, and finds none".format(", ".join(_DEVICE_FILES))
        return "it does not say why"

    def _complaint(self) -> Optional[str]:
        """Return the first reason that JAX has logged, or kept to itself, for having no CUDA back end."""
        kept = getattr(sys.modules.get("jax._src.xla_bridge"), "_backend_errors", {}).get("cuda")
        return next(filter(None, [*self._complaints.errors, kept, *self._complaints.warnings]), None)

    def fetch(self, tensor: Tensor) -> Tuple[str, Array]:
        (device,) = tensor.devices()
        return device.platform, self.jax.device_get(tensor)

    def convolve(self, image: Array, kernel: Array, upstream: Array) -> Sequence[Tensor]:
        jax = self.jax

        def forward(image: Tensor, kernel: Tensor) -> Tensor:
            layouts = ("NHWC", "HWIO", "NHWC")
            return jax.lax.conv_general_dilated(image, kernel, (1, 1), "VALID", dimension_numbers=layouts)

        output, backward = jax.vjp(forward, jax.device_put(image), jax.device_put(kernel))
        return [output, *backward(jax.device_put(upstream))]

    def calculate(self, array: Array) -> Sequence[Tensor]:
        """XLA compiles each of these, with the environment's ptxas and libdevice."""
        x, jnp = self.jax.device_put(array), self.jax.numpy
        return [x * x + x, jnp.tanh(x), jnp.sqrt(jnp.exp(x)), jnp.matmul(x, x.T, precision="highest")]

    def train(self, inputs: Array, targets: Array) -> Array:
        """JAX has no optimizers. In Adam's first step, the moments are the gradient and its square."""
        jax, jnp = self.jax, self.jax.numpy

        def loss(weights: Tensor, inputs: Tensor, targets: Tensor) -> Tensor:
            return jnp.mean((jnp.matmul(inputs, weights, precision="highest") - targets) ** 2)

        def step(weights: Tensor, inputs: Tensor, targets: Tensor) -> Tensor:
            gradient = jax.grad(loss)(weights, inputs, targets)
            return weights - LEARNING_RATE * gradient / (jnp.sqrt(gradient * gradient) + _ADAM_EPSILON)

        start = jnp.zeros((inputs.shape[1], targets.shape[1]), "float32")
        return jax.device_get(jax.jit(step)(start, inputs, targets))

    def fill(self, shape: Tuple[int, int], value: float, last: int) -> Tensor:
        return self.jax.numpy.full(shape, value, "float32")[-1:, -last:]


def _versions_module() -> Optional[str]:
    """Return the module by which JAX asks CUDA's libraries for their versions; None if it has no such module.

    Of two plugins JAX takes the newer. Before there were plugins, as in some of conda-forge's builds, it is in jaxlib.
    """
    return _module_matching("jax_cuda*_plugin/_versions.*") or _module_matching("jaxlib/cuda/_versions.*")


def _module_matching(pattern: str) -> Optional[str]:
    """Return the name of the last module whose file matches, in the first folder of the import path that has any."""
    for folder in sys.path:
        found = glob.glob(os.path.join(glob.escape(folder), pattern))
        if found:
            return os.path.relpath(max(found), folder).partition(".")[0].replace(os.sep, ".")
    return None
