"""What can be done for code whose major release of TensorFlow cannot run on a GPU."""

from envbuilder.catalog.model import Build
from envbuilder.frameworks.tensorflow.names import FRAMEWORK
from envbuilder.model.versions import Numbers

_FROM_1_TO_2 = (
    "TensorFlow 1 code runs there through `import tensorflow.compat.v1 as tf` and `tf.disable_v2_behavior()`, "
    "but tf.contrib is gone",
    "to stay on TensorFlow 1 with Ampere to Hopper GPUs, use NVIDIA's own build of 1.15: its container "
    "tensorflow:23.03-tf1-py3, or nvidia-tensorflow from NVIDIA's index; envbuilder installs neither",
    "or use a Turing or older GPU, such as a T4 or a V100, or the CPU",
)


def routes_across_major(own: Numbers, nearest: Build) -> tuple[str, ...]:
    """Return the ways forward, a line each, if the nearest release that runs is of a later major."""
    return _FROM_1_TO_2 if nearest.framework == FRAMEWORK and own < (2,) <= nearest.minor else ()
