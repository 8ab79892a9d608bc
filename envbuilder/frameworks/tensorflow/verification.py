"""What TensorFlow's probe must be told, and what its answers mean."""

import re

from envbuilder.cuda.names import DRIVER_FILES
from envbuilder.frameworks.tensorflow import releases
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import show

# A GPU counts as verified once these have passed on it.
STEPS_THAT_PROVE_A_GPU = ("devices", "convolution", "elementwise")
# Without the tools for it, this step's failure is only a warning.
OPTIONAL_STEP = "xla"
OPTIONAL_STEP_FIX = "avoid jit_compile=True"

PROBE_VARIABLES = {
    "TF_CPP_MIN_LOG_LEVEL": "0",  # the log is the evidence for a diagnosis
    "TF_MIN_GPU_MULTIPROCESSOR_COUNT": "1",  # or it passes over GPUs with few cores
}


def must_pass_optional_step(stack: PartialStack, has_ptxas: bool) -> bool:
    """Return whether an environment has all that XLA needs."""
    return has_ptxas and stack.release >= releases.FIRST_WITH_CUDA_WHEELS


def why_it_needs_a_driver(import_failure: str) -> str | None:
    """Return why nothing can be checked, if the import failed only because the machine has no NVIDIA driver."""
    driver_file = "|".join(map(re.escape, DRIVER_FILES.values()))
    if re.search(rf"ImportError: .{{0,20}}({driver_file})", import_failure):
        release = show(releases.FIRST_OPENING_CUDA_LATE)
        return f"before {release}, TensorFlow cannot be imported without the NVIDIA driver"
    return None
