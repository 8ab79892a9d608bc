"""A child of part 3: run one convolution in a framework on the only visible GPU, and compare it with NumPy's.

It runs in the user's own Python. The reference and the tolerance are those of TensorFlow's probe.
"""

from __future__ import annotations

import json
import os
import pkgutil
import sys
import traceback
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from envbuilder.frameworks.tensorflow import probe
from tools.hardware.answers import answer

Array = Any  # NumPy's. Images are NHWC and filters HWIO.


def in_torch(torch: Any, image: Array, weights: Array, device: str = "cuda") -> tuple[Array, str]:
    """Return the convolution, and the device that it ran on. So do the next two."""
    torch.backends.cudnn.allow_tf32 = False
    image_nchw = torch.from_numpy(image).permute(0, 3, 1, 2).to(device)
    weights_oihw = torch.from_numpy(weights).permute(3, 2, 0, 1).to(device)
    output = torch.nn.functional.conv2d(image_nchw, weights_oihw)
    return output.permute(0, 2, 3, 1).cpu().numpy(), output.device.type


def in_jax(jax: Any, image: Array, weights: Array, device: str = "gpu") -> tuple[Array, str]:
    placed = [jax.device_put(array, jax.devices(device)[0]) for array in (image, weights)]
    layouts = ("NHWC", "HWIO", "NHWC")
    output = jax.lax.conv_general_dilated(*placed, (1, 1), "VALID", dimension_numbers=layouts, precision="highest")
    (ran_on,) = output.devices()
    return jax.device_get(output), ran_on.platform


def in_tensorflow(tf: Any, image: Array, weights: Array, device: str = probe.GPU) -> tuple[Array, str]:
    tf.compat.v1.enable_eager_execution()
    with tf.device(device):
        output = tf.nn.conv2d(image, weights, [1, 1, 1, 1], "VALID")
    return output.numpy(), output.device


CONVOLUTIONS = {"tensorflow": in_tensorflow, "torch": in_torch, "jax": in_jax}


def is_built_with_cuda(name: str, framework: Any) -> bool:
    if name == "torch":
        return bool(framework.version.cuda)
    if name == "tensorflow":
        return bool(framework.test.is_built_with_cuda())
    has_plugin = any(module.name.startswith("jax_cuda") for module in pkgutil.iter_modules())
    # Before there were plugins, the kernels were in jaxlib itself.
    old_folder = os.path.join(import_module("jaxlib").__path__[0], "cuda")
    return has_plugin or any(module.name.startswith("_") for module in pkgutil.iter_modules([old_folder]))


def convolve(name: str, framework: Any, **options: str) -> str:
    """Check the framework's convolution against NumPy's, and return the device that it ran on."""
    numpy = import_module("numpy")
    image, weights = (numpy.random.uniform(-1, 1, shape).astype("float32") for shape in [(4, 18, 16, 8), (3, 3, 8, 16)])
    expected, _, _ = probe.reference_convolution(image, weights, numpy.zeros((4, 16, 14, 16)))
    output, device = CONVOLUTIONS[name](framework, image, weights, **options)
    probe.compare_values("the convolution", output, expected)
    return device


def verify(name: str) -> tuple[str, str]:
    """Return a status and its detail."""
    if busy := probe.why_busy():
        return "skipped", f"the GPU is busy: {busy}"
    framework = import_module(name)
    if not is_built_with_cuda(name, framework):
        return "skipped", f"{framework.__version__} is not built with CUDA"
    if not find_spec("numpy"):
        return "skipped", "NumPy is not installed beside it"
    device = convolve(name, framework)
    if not any(word in device.lower() for word in ("gpu", "cuda")):
        return "failed", f"the convolution ran on {device}"
    return "passed", f"{framework.__version__} matches NumPy"


def main(name: str) -> None:
    try:
        status, detail = verify(name)
    except Exception as error:
        traceback.print_exc()
        status, detail = "failed", f"{type(error).__name__}: {str(error).strip()[:2000]}"
    answer({"status": status, "detail": detail})


if __name__ == "__main__":
    main(json.load(sys.stdin)["framework"])
    os._exit(0)  # a framework can hang while shutting down after a fault of the driver
