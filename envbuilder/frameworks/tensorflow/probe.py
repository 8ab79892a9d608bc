"""Runs inside the new environment, on Python 3.6 or later with TensorFlow 1.13 or later, and proves it.

Takes a JSON request as its argument and prints one marked line as each step starts and ends, so that a crash or a
hang can be laid at the right step's door.
"""

import ctypes
import json
import os
import sys
import traceback
from typing import Any, Callable, Dict, List, Optional, Tuple

MARK = "ENVBUILDER-STEP "
STEPS = ("import", "libraries", "devices", "convolution", "elementwise", "xla")
CPU = "/device:CPU:0"
# Relative to the largest value. Winograd and FFT convolutions in float32 stay well inside it.
TOLERANCE = 2e-3


class Failure(Exception):
    """A check did not hold."""


def compare(what: str, result: Any, expected: Any, device: str) -> None:
    """TensorFlow falls back to the CPU, and gives NaN on a wrong cuDNN, without a word."""
    import numpy

    if not result.device.endswith(device):
        raise Failure("{} ran on {}, not on {}".format(what, result.device, device))
    values = result.numpy()
    if values.shape != expected.shape:
        raise Failure("{} has shape {}, not {}".format(what, values.shape, expected.shape))
    if not numpy.isfinite(values).all():
        raise Failure("{} holds NaN or infinity".format(what))
    error = float(numpy.abs(values - expected).max() / numpy.abs(expected).max())
    if error > TOLERANCE:
        raise Failure("{} differs from NumPy's by {:.2g} of its largest value".format(what, error))


def reference_convolution(image: Any, kernel: Any, upstream: Any) -> Tuple[Any, Any, Any]:
    """The output, and the gradients of sum(output * upstream) for the image and the kernel, in float64."""
    import numpy

    image, kernel, upstream = (array.astype("float64") for array in (image, kernel, upstream))
    output, for_image, for_kernel = (numpy.zeros_like(array) for array in (upstream, image, kernel))
    height, width = upstream.shape[1:3]
    for row in range(kernel.shape[0]):
        for column in range(kernel.shape[1]):
            window = (slice(None), slice(row, row + height), slice(column, column + width))
            output += numpy.einsum("nhwc,co->nhwo", image[window], kernel[row, column])
            for_image[window] += numpy.einsum("nhwo,co->nhwc", upstream, kernel[row, column])
            for_kernel[row, column] = numpy.einsum("nhwc,nhwo->co", image[window], upstream)
    return output, for_image, for_kernel


def _random(*shape: int) -> Any:
    import numpy

    return numpy.random.RandomState(sum(shape)).uniform(-1, 1, shape).astype("float32")


def convolution(tf: Any, device: str) -> None:
    arrays = _random(4, 18, 16, 8), _random(3, 3, 8, 16), _random(4, 16, 14, 16)
    with tf.device(device):
        image, kernel, upstream = (tf.identity(array) for array in arrays)
        with tf.GradientTape() as tape:
            tape.watch([image, kernel])
            output = tf.nn.conv2d(image, kernel, [1, 1, 1, 1], "VALID")
        results = [output, *tape.gradient(output, [image, kernel], upstream)]
    names = ("the convolution", "the input's gradient", "the filter's gradient")
    for index, expected in enumerate(reference_convolution(*arrays)):
        compare(names[index], results[index], expected, device)


def elementwise(tf: Any, device: str) -> None:
    """Mul, Add and Tanh are built apart from the other kernels; Exp and Sqrt are compiled at run time."""
    import numpy

    a = _random(64, 33)
    with tf.device(device):
        x = tf.identity(a)
        results = [x * x + x, tf.tanh(x), tf.sqrt(tf.exp(x)), tf.matmul(x, x, transpose_b=True)]
    expected = [a * a + a, numpy.tanh(a), numpy.sqrt(numpy.exp(a)), a.dot(a.T)]
    for index, name in enumerate(("x * x + x", "tanh", "sqrt(exp(x))", "a matrix product")):
        compare(name, results[index], expected[index], device)


def xla(tf: Any, device: str) -> None:
    """sin needs libdevice, and on a GPU everything here needs ptxas."""
    import inspect

    import numpy

    options: Any = inspect.signature(tf.function).parameters if hasattr(tf, "function") else {}
    switch = next((name for name in ("jit_compile", "experimental_compile") if name in options), None)
    if switch is None:
        raise Failure("this TensorFlow cannot compile a function with XLA")
    a = _random(32, 17)
    with tf.device(device):
        result = tf.function(lambda x: tf.sin(x) * x + 1, autograph=False, **{switch: True})(tf.identity(a))
    compare("the compiled function", result, numpy.sin(a) * a + 1, device)


def _loaded(name: str) -> Tuple[Any, str]:
    """The library that is already in this process under `name`, and its file."""
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        kernel.GetModuleHandleW.restype = ctypes.c_void_p
        handle, path = kernel.GetModuleHandleW(name), ctypes.create_unicode_buffer(32768)
        kernel.GetModuleFileNameW(ctypes.c_void_p(handle), path, len(path))
        return ctypes.CDLL(name, handle=handle), path.value
    library = ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
    # A handle points at the loader's link_map, whose second field is the file's name.
    return library, os.fsdecode(ctypes.cast(library._handle, ctypes.POINTER(ctypes.c_char_p))[1])


def _version(library: Any, stem: str) -> Optional[str]:
    """Those that answer without a driver."""
    if stem == "cudnn":
        library.cudnnGetVersion.restype = ctypes.c_size_t
        number = library.cudnnGetVersion()
        base = 10000 if number >= 90000 else 1000
        return "{}.{}.{}".format(number // base, number % base // 100, number % 100)
    if stem not in ("cublas", "cufft", "curand", "cusolver", "cusparse"):
        return None
    parts = [ctypes.c_int() for _ in range(3)]
    for index, part in enumerate(parts):
        getattr(library, stem + "GetProperty")(index, ctypes.byref(part))
    return ".".join(str(part.value) for part in parts)


class Probe:
    def __init__(self, request: Dict[str, Any]) -> None:
        self.request = request
        self.tf: Any = None
        self.devices = [CPU]
        self.is_stuck = False

    def step_import(self) -> str:
        import tensorflow as tf

        if tf.__version__.startswith("1."):
            tf.compat.v1.enable_eager_execution()
        precision = getattr(getattr(tf, "config", None), "experimental", None)
        getattr(precision, "enable_tensor_float_32_execution", bool)(False)
        if not tf.test.is_built_with_cuda():
            raise Failure("TensorFlow {} is a CPU-only build".format(tf.__version__))
        self._require_own(tf.__file__)
        self.tf = tf
        return "TensorFlow {}, built with CUDA".format(tf.__version__)

    def _require_own(self, path: str) -> None:
        prefix = os.path.normcase(os.path.realpath(sys.prefix)) + os.sep
        if not os.path.normcase(os.path.realpath(path)).startswith(prefix):
            raise Failure("{} was loaded from outside the environment".format(path))

    def step_libraries(self) -> str:
        """Through TensorFlow's own dlopen, whose search path is not Python's."""
        problems, versions = [], []
        for stem, name, locked in self.request["libraries"]:
            try:
                self.tf.load_op_library(name)
                library, path = _loaded(name)
                self._require_own(path)
                version = _version(library, stem)
                if locked and version and not (locked + ".").startswith(version + "."):
                    raise Failure("{} is version {}, and the lock has {}".format(name, version, locked))
                versions += ["{} {}".format(stem, version)] if version and stem in ("cudnn", "cublas") else []
            except Failure as failure:
                problems.append(str(failure))
            except (self.tf.errors.OpError, OSError) as error:
                problems.append("Could not load dynamic library '{}'; dlerror: {}".format(name, str(error).strip()))
        if problems:
            raise Failure("\n".join(problems))
        return "{} loaded from this environment ({})".format(len(self.request["libraries"]), ", ".join(versions))

    def step_devices(self) -> str:
        tf, expected = self.tf, self.request["gpus"]
        config: Any = getattr(getattr(tf, "config", None), "experimental", None)
        if hasattr(config, "list_physical_devices"):
            listed = config.list_physical_devices("GPU")
        else:
            from tensorflow.python.client import device_lib

            listed = [device for device in device_lib.list_local_devices() if device.device_type == "GPU"]
        if len(listed) != len(expected):
            raise Failure("TensorFlow lists {} GPUs, and the driver {}".format(len(listed), len(expected)))
        if hasattr(config, "get_device_details"):
            seen = sorted(list(config.get_device_details(gpu).get("compute_capability", ())) for gpu in listed)
            wanted = sorted(capability for _, capability in expected)
            if all(seen) and all(wanted) and seen != wanted:
                raise Failure("TensorFlow lists compute capabilities {}, and the driver {}".format(seen, wanted))
        self.devices = ["/device:GPU:{}".format(index) for index in range(len(listed))]
        return "TensorFlow lists " + ", ".join(name for name, _ in expected)

    def on_each_device(self, check: Callable[[Any, str], None]) -> str:
        # This starts TensorFlow's runtime. Once that has failed, any further call into it deadlocks.
        self.is_stuck = True
        with self.tf.device(CPU):
            self.tf.constant(0)
        self.is_stuck = False
        problems = []
        for device in self.devices:
            try:
                check(self.tf, device)
            except Exception as error:  # one bad GPU must not hide the state of the others
                traceback.print_exc()
                problems.append("{}: {}".format(device[8:], _describe(error)))
        if problems:
            raise Failure("\n".join(problems))
        return "matches NumPy on " + ("the CPU" if self.devices == [CPU] else ", ".join(d[8:] for d in self.devices))


def _describe(error: Exception) -> str:
    text = str(error).strip()[:2000]
    return text if isinstance(error, Failure) else "{}: {}".format(type(error).__name__, text)


def _say(name: str, status: str, detail: str = "") -> None:
    sys.stderr.flush()
    print("\n" + MARK + json.dumps({"name": name, "status": status, "detail": detail}), flush=True)


def main(request: Dict[str, Any]) -> None:
    probe = Probe(request)
    actions: Dict[str, Callable[[], str]] = {
        "import": probe.step_import,
        "libraries": probe.step_libraries,
        "devices": probe.step_devices,
        "convolution": lambda: probe.on_each_device(convolution),
        "elementwise": lambda: probe.on_each_device(elementwise),
        "xla": lambda: probe.on_each_device(xla),
    }
    failed: List[str] = []
    for name in STEPS:
        if name == "devices" and not request["gpus"]:
            _say(name, "skipped", "no GPU to list")
        elif "import" in failed or "devices" in failed or probe.is_stuck:
            _say(name, "skipped", "an earlier step failed")
        else:
            _say(name, "running")
            try:
                _say(name, "passed", actions[name]())
            except Exception as error:
                if not isinstance(error, Failure):
                    traceback.print_exc()
                failed.append(name)
                _say(name, "failed", _describe(error))


if __name__ == "__main__":
    del sys.path[0]  # a numpy.py in the working directory is not the environment's fault
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(0x8003)  # no dialog box for a crash or a missing DLL
    main(json.loads(sys.argv[1]))
    os._exit(0)  # TensorFlow can hang or crash while shutting down after a driver fault
