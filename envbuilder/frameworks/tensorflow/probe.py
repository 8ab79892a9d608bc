"""Runs inside the new environment, on Python 3.6 or later with TensorFlow 1.13 or later, and proves it.

Takes a JSON request as its argument and prints one marked line as each step starts and ends, so that a crash or a
hang can be laid at the right step's door. It is started with one GPU visible, or none.
"""

import contextlib
import ctypes
import json
import os
import sys
import traceback
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Tuple

MARK = "ENVBUILDER-STEP "
STEPS = ("import", "libraries", "devices", "convolution", "elementwise", "xla", "training", "allocation")
BUSY = "busy"  # the name in the only line that is printed for a GPU that others are using
BUSY_STATUS = 75  # and the exit status then
CPU = "/device:CPU:0"
GPU = "/device:GPU:0"
# Relative to the largest value. Winograd and FFT convolutions in float32 stay well inside it.
TOLERANCE = 2e-3

_MIB = 2**20
_LARGE_ALLOCATION_MIB = 4096  # some drivers fail only from this size on
_WORKING_MIB = 2048  # enough for TensorFlow's reserve and for loading cuDNN and cuBLAS
# From cuda.h.
_OUT_OF_MEMORY, _DEVICE_UNAVAILABLE = 2, 46
_COMPUTE_MODE = 20  # an attribute, which is 0 where any number of processes may compute


class Failure(Exception):
    """A check did not hold."""


class NotTried(Exception):
    """A check cannot be made here, which says nothing against the GPU."""

    def __init__(self, status: str, why: str) -> None:
        super().__init__(why)
        self.status = status


def compare(what: str, result: Any, expected: Any, device: str) -> None:
    """Check a tensor's device and its values. TensorFlow falls back to the CPU without a word."""
    if not result.device.endswith(device):
        raise Failure("{} ran on {}, not on {}".format(what, result.device, device))
    compare_values(what, result.numpy(), expected)


def compare_values(what: str, values: Any, expected: Any) -> None:
    """Check an array against NumPy's. A wrong cuDNN gives NaN or wrong numbers, and no error."""
    import numpy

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
    """Return numbers between -1 and 1, with so few bits that TensorFloat-32 holds them exactly."""
    import numpy

    return (numpy.random.RandomState(sum(shape)).randint(-256, 257, shape) / 256).astype("float32")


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


def training(tf: Any, _device: str) -> None:
    """Fit a layer for one step, wherever Keras puts it. From 2.11 its optimizers compile with XLA on a GPU."""
    import numpy

    try:
        dense = tf.keras.layers.Dense
    except Exception as error:  # a project may pin a Keras of its own, and not use it through TensorFlow
        traceback.print_exc()
        raise NotTried("warning", "Keras cannot be imported: " + _describe(error)) from None

    inputs, targets = _random(32, 5), _random(32, 3)
    is_first_major = tf.__version__.startswith("1.")  # whose Keras trains in a graph
    with tf.Graph().as_default() if is_first_major else contextlib.ExitStack():
        layer = dense(3, use_bias=False, kernel_initializer="zeros", dtype="float32")
        start = tf.keras.Input((5,), dtype="float32")
        model = tf.keras.Model(start, layer(start))
        model.compile("adam", "mean_squared_error")
        model.fit(inputs, targets, batch_size=len(inputs), epochs=1, verbose=0)
        (weights,) = layer.get_weights()
    # Adam's first step moves each weight against its gradient, by the learning rate.
    compare_values("the trained layer", weights, 0.001 * numpy.sign(inputs.T.dot(targets)))


def allocation(tf: Any, device: str) -> None:
    """Fill one large tensor, and read its last values."""
    import numpy

    if device == CPU:
        raise NotTried("skipped", "no GPU")
    _require_room_for_allocation()
    try:
        with tf.device(device):
            large = tf.fill([_LARGE_ALLOCATION_MIB, _MIB // 4], 3.0)
            last = tf.slice(large, [_LARGE_ALLOCATION_MIB - 1, _MIB // 4 - 8], [1, 8])
    except tf.errors.ResourceExhaustedError:
        _require_room_for_allocation()  # another process may have taken it meanwhile
        raise
    compare("the end of a large tensor", last, numpy.full((1, 8), 3.0), device)


def _require_room_for_allocation() -> None:
    free = _ask_driver().free_mib
    if free < _LARGE_ALLOCATION_MIB + _WORKING_MIB:
        raise NotTried("skipped", "only {} MiB of the GPU's memory are known to be free".format(free))


class _GpuState(NamedTuple):
    """The driver's error number if it gave no context, or else the GPU's memory. Zero is what it does not say."""

    error: int
    compute_mode: int
    free_mib: int
    total_mib: int


def _ask_driver() -> _GpuState:
    """Look at the GPU from inside the context that TensorFlow uses too, and leave that as it was."""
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
    return _GpuState(error, mode.value, free.value // _MIB, total.value // _MIB)


def why_busy() -> Optional[str]:
    """Return why the GPU cannot take work now. Any other fault of the driver is left for the steps to show."""
    error, compute_mode, free, total = _ask_driver()
    if error == _OUT_OF_MEMORY:
        return "its memory is full"
    if error == _DEVICE_UNAVAILABLE or (error and compute_mode):  # drivers have had several numbers for that
        return "another process holds it, or its compute mode allows none"
    if free < min(_WORKING_MIB, total // 3):
        return "only {} of its {} MiB are free".format(free, total)
    return None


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
        self.device = CPU
        self.is_stuck = False

    def step_import(self) -> str:
        import tensorflow as tf

        if tf.__version__.startswith("1."):
            tf.compat.v1.enable_eager_execution()
        needs_cuda = not self.request.get("is_cpu_only")
        if needs_cuda and not tf.test.is_built_with_cuda():
            raise Failure("TensorFlow {} is a CPU-only build".format(tf.__version__))
        self._require_own(tf.__file__)
        self.tf = tf
        return "TensorFlow {}, {}".format(tf.__version__, "built with CUDA" if needs_cuda else "for a CPU target")

    def _require_own(self, path: str) -> None:
        prefix = os.path.normcase(os.path.realpath(sys.prefix)) + os.sep
        if not os.path.normcase(os.path.realpath(path)).startswith(prefix):
            raise Failure("{} was loaded from outside the environment".format(path))

    def step_libraries(self) -> str:
        """Through TensorFlow's own dlopen, whose search path is not Python's."""
        if self.request.get("is_cpu_only"):
            raise NotTried("skipped", "a CPU target has no CUDA")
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
        tf, gpu = self.tf, self.request["gpu"]
        config: Any = getattr(getattr(tf, "config", None), "experimental", None)
        if hasattr(config, "list_physical_devices"):
            listed = config.list_physical_devices("GPU")
        else:
            from tensorflow.python.client import device_lib

            listed = [device for device in device_lib.list_local_devices() if device.device_type == "GPU"]
        if len(listed) != 1:
            raise Failure("TensorFlow lists {} GPUs, and the driver 1".format(len(listed)))
        if hasattr(config, "get_device_details"):
            seen = list(config.get_device_details(listed[0]).get("compute_capability", ()))
            wanted = self.request["capabilities"]
            if seen and all(wanted) and seen not in wanted:
                raise Failure("TensorFlow lists compute capabilities {}, and the driver {}".format([seen], wanted))
        self.device = GPU
        return str(gpu)

    def compute(self, check: Callable[[Any, str], None]) -> str:
        # This starts TensorFlow's runtime. Once that has failed, any further call into it deadlocks.
        self.is_stuck = True
        with self.tf.device(CPU):
            self.tf.constant(0)
        self.is_stuck = False
        check(self.tf, self.device)
        return "matches NumPy"


def _describe(error: Exception) -> str:
    text = str(error).strip()[:2000]
    return text if isinstance(error, Failure) else "{}: {}".format(type(error).__name__, text)


def _say(name: str, status: str, detail: str = "") -> None:
    sys.stderr.flush()
    print("\n" + MARK + json.dumps({"name": name, "status": status, "detail": detail}), flush=True)


def main(request: Dict[str, Any]) -> int:
    """Take the steps, and return the exit status."""
    busy = why_busy() if request["gpu"] else None
    if busy:
        _say(BUSY, "skipped", busy)
        return BUSY_STATUS
    probe = Probe(request)
    actions: Dict[str, Callable[[], str]] = {
        "import": probe.step_import,
        "libraries": probe.step_libraries,
        "devices": probe.step_devices,
        "convolution": lambda: probe.compute(convolution),
        "elementwise": lambda: probe.compute(elementwise),
        "xla": lambda: probe.compute(xla),
        "training": lambda: probe.compute(training),
        "allocation": lambda: probe.compute(allocation),
    }
    failed: List[str] = []
    for name in STEPS:
        if name == "devices" and not request["gpu"]:
            _say(name, "skipped", "no GPU to list")
        elif "import" in failed or "devices" in failed or probe.is_stuck:
            _say(name, "skipped", "an earlier step failed")
        else:
            _say(name, "running")
            try:
                _say(name, "passed", actions[name]())
            except NotTried as reason:
                _say(name, reason.status, str(reason))
            except Exception as error:
                if not isinstance(error, Failure):
                    traceback.print_exc()
                failed.append(name)
                _say(name, "failed", _describe(error))
    return 0


if __name__ == "__main__":
    del sys.path[0]  # a numpy.py in the working directory is not the environment's fault
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(0x8003)  # no dialog box for a crash or a missing DLL
    os._exit(main(json.loads(sys.argv[1])))  # TensorFlow can hang or crash while shutting down after a driver fault
