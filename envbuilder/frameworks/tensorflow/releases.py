"""The releases at which TensorFlow's behaviour changed. Compare them with a major and a minor."""

from envbuilder.catalog.model import Build
from envbuilder.frameworks.tensorflow.names import FRAMEWORK

FIRST_NEEDING_AVX = (1, 6)
FIRST_ACCEPTING_LATER_CUDNN = (1, 8)
OLDEST_INSTALLABLE = (1, 13)  # earlier ones need CUDA 8 or 9.0, which conda-forge lacks
FIRST_OPENING_CUDA_LATE = (1, 14)  # earlier ones link to CUDA and the driver, so the import itself fails
FIRST_WITH_GPU_IN_PLAIN_NAME = (2, 1)
FIRST_NEEDING_MSVCP140_1 = (2, 1)
FIRST_USING_PTXAS = (2, 4)
FIRST_NEEDING_PTXAS = (2, 11)  # its Keras optimisers compile with XLA
LAST_UNDER_GPU_NAME = (2, 11)  # later packages of that name are placeholders
FIRST_WITH_CUDA_WHEELS = (2, 15)
FIRST_ALLOCATING_BY_VMM = (2, 22)

# The one release before FIRST_WITH_GPU_IN_PLAIN_NAME whose plain package holds GPU code.
EARLY_GPU_RELEASE = "1.15.0"


def is_before_registries(build: Build) -> bool:
    """Return whether a build is a TensorFlow whose CUDA no registry has."""
    return build.framework == FRAMEWORK and build.minor < OLDEST_INSTALLABLE
