"""How TensorFlow, from 1.13, takes the probe's steps. This runs inside the environment, on Python 3.6 or later."""

import contextlib
import inspect
import os
import traceback
from typing import Any, List, Sequence, Tuple

from envbuilder.frameworks.probing.arithmetic import random_array
from envbuilder.frameworks.probing.libraries import Loaded, loaded_as
from envbuilder.frameworks.probing.protocol import Failure, NotTried, describe
from envbuilder.frameworks.probing.steps import Array, Imported, Probe, Tensor, not_loaded


class TensorFlowProbe(Probe):
    TITLE = "TensorFlow"
    STEPS = ("import", "libraries", "devices", "convolution", "elementwise", "xla", "training", "allocation")
    CPU = "/device:CPU:0"
    GPU = "/device:GPU:0"
    tf: Any = None

    def load(self) -> Imported:
        if not self.request.is_locked:  # later releases name a library that they cannot open only when asked to
            os.environ.setdefault("TF_CPP_VMODULE", "dso_loader=1")
        import tensorflow as tf

        if tf.__version__.startswith("1."):
            tf.compat.v1.enable_eager_execution()
        self.tf = tf
        return Imported(tf.__version__, tf.__file__, self.request.is_cpu_only or tf.test.is_built_with_cuda())

    def open_libraries(self) -> Tuple[List[Loaded], List[str]]:
        """Through TensorFlow's own dlopen, whose search path is not Python's. Unasked, it waits for a GPU."""
        if not self.request.files:
            with contextlib.suppress(Exception):  # which the step `devices` will report
                self.list_gpus()
            return self.loaded_libraries(), []
        libraries, problems = [], []
        for stem, name in self.request.files.items():
            try:
                self.tf.load_op_library(name)
                libraries.append(loaded_as(stem, name))
            except (self.tf.errors.OpError, OSError) as error:
                problems.append(not_loaded(name, error))
        return libraries, problems

    def list_gpus(self) -> List[Sequence[int]]:
        config: Any = getattr(getattr(self.tf, "config", None), "experimental", None)
        if hasattr(config, "list_physical_devices"):
            listed = config.list_physical_devices("GPU")
        else:
            from tensorflow.python.client import device_lib

            listed = [device for device in device_lib.list_local_devices() if device.device_type == "GPU"]
        if not hasattr(config, "get_device_details"):
            return [() for _ in listed]
        return [config.get_device_details(device).get("compute_capability", ()) for device in listed]

    def start(self) -> None:
        """Start TensorFlow's runtime. Once that has failed, any further call into it deadlocks."""
        self.is_stuck = True
        with self.tf.device(self.CPU):
            self.tf.constant(0)
        self.is_stuck = False

    def fetch(self, tensor: Tensor) -> Tuple[str, Array]:
        return tensor.device, tensor.numpy()

    def convolve(self, image: Array, kernel: Array, upstream: Array) -> Sequence[Tensor]:
        tf = self.tf
        with tf.device(self.device):
            image, kernel, upstream = (tf.identity(array) for array in (image, kernel, upstream))
            with tf.GradientTape() as tape:
                tape.watch([image, kernel])
                output = tf.nn.conv2d(image, kernel, [1, 1, 1, 1], "VALID")
            return [output, *tape.gradient(output, [image, kernel], upstream)]

    def calculate(self, array: Array) -> Sequence[Tensor]:
        """Mul, Add and Tanh are built apart from the other kernels; Exp and Sqrt are compiled at run time."""
        tf = self.tf
        with tf.device(self.device):
            x = tf.identity(array)
            return [x * x + x, tf.tanh(x), tf.sqrt(tf.exp(x)), tf.matmul(x, x, transpose_b=True)]

    def step_xla(self) -> str:
        """sin needs libdevice, and on a GPU everything here needs ptxas."""
        import numpy

        self.start()
        tf = self.tf
        options: Any = inspect.signature(tf.function).parameters if hasattr(tf, "function") else {}
        switch = next((name for name in ("jit_compile", "experimental_compile") if name in options), None)
        if switch is None:
            raise Failure("this TensorFlow cannot compile a function with XLA")
        a = random_array(32, 17)
        with tf.device(self.device):
            result = tf.function(lambda x: tf.sin(x) * x + 1, autograph=False, **{switch: True})(tf.identity(a))
        return self.compare(["the compiled function"], [result], [numpy.sin(a) * a + 1])

    def train(self, inputs: Array, targets: Array) -> Array:
        """Fit a layer wherever Keras puts it. From 2.11 its optimizers compile with XLA on a GPU."""
        tf = self.tf
        try:
            dense = tf.keras.layers.Dense
        except Exception as error:  # a project may pin a Keras of its own, and not use it through TensorFlow
            traceback.print_exc()
            raise NotTried("warning", "Keras cannot be imported: " + describe(error)) from None

        is_first_major = tf.__version__.startswith("1.")  # whose Keras trains in a graph
        with tf.Graph().as_default() if is_first_major else contextlib.ExitStack():
            layer = dense(targets.shape[1], use_bias=False, kernel_initializer="zeros", dtype="float32")
            start = tf.keras.Input(inputs.shape[1:], dtype="float32")
            model = tf.keras.Model(start, layer(start))
            model.compile("adam", "mean_squared_error")
            model.fit(inputs, targets, batch_size=len(inputs), epochs=1, verbose=0)
            (weights,) = layer.get_weights()
        return weights

    def fill(self, shape: Tuple[int, int], value: float, last: int) -> Tensor:
        rows, columns = shape
        with self.tf.device(self.device):
            return self.tf.slice(self.tf.fill([rows, columns], value), [rows - 1, columns - last], [1, last])
