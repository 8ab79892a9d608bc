"""The environment variables with which TensorFlow runs best."""

from envbuilder.cuda.variables import DefaultVariable
from envbuilder.frameworks.tensorflow import releases
from envbuilder.model.versions import Numbers

# Set unless the user has a value of their own.
DEFAULTS = {
    "TF_FORCE_GPU_ALLOW_GROWTH": DefaultVariable(
        "true", "take GPU memory as needed, which leaves some for cuDNN and others"
    ),
}
WHILE_PROBING = {
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # others may be using the GPU
    "TF_CPP_MIN_LOG_LEVEL": "0",  # the log is the evidence for a diagnosis
    "KERAS_BACKEND": "tensorflow",  # whatever the user's own keras.json says
}


def defaults_under_wsl(release: Numbers) -> dict[str, str]:
    """Return the further defaults of a release under WSL2, whose driver fails at the VMM that its allocator uses."""
    return {"TF_GPU_ALLOCATOR": "cuda_malloc_async"} if release >= releases.FIRST_ALLOCATING_BY_VMM else {}
