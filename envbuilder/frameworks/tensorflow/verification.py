"""What TensorFlow's probe must be told, and what its answers mean."""

import re
from collections.abc import Iterable

from envbuilder.cuda.names import DRIVER_FILES
from envbuilder.frameworks.tensorflow import releases
from envbuilder.model.findings import Finding, finding
from envbuilder.model.stack import PartialStack
from envbuilder.model.steps import Step
from envbuilder.model.versions import show

# A GPU counts as verified once these have passed on it.
STEPS_THAT_PROVE_A_GPU = ("devices", "convolution", "elementwise")
# Without the tools for it, this step's failure is only a warning.
OPTIONAL_STEP = "xla"
LISTING_STEP = "devices"
# The steps that check where they were computed. Keras chooses its device by itself.
STEPS_ON_A_DEVICE = ("convolution", "elementwise", "xla", "allocation")

PROBE_VARIABLES = {
    "TF_CPP_MIN_LOG_LEVEL": "0",  # the log is the evidence for a diagnosis
    # Full precision in cuDNN and cuBLAS. TensorFlow's own switch for that can leave it with no convolution algorithm.
    "NVIDIA_TF32_OVERRIDE": "0",
    "KERAS_BACKEND": "tensorflow",  # whatever the user's own keras.json says
}


def must_pass_optional_step(stack: PartialStack, has_ptxas: bool) -> bool:
    """Return whether an environment has all that XLA needs, and its Keras cannot train without it."""
    return has_ptxas and stack.release >= releases.FIRST_NEEDING_PTXAS


def has_optional_warning(steps: Iterable[Step]) -> bool:
    return any(step.name == OPTIONAL_STEP and step.status == "warning" for step in steps)


def step_warning(step: Step) -> Finding:
    """Return the finding for a step that ended in a warning."""
    if step.name == OPTIONAL_STEP:
        message = f"{step.name} is not available with this stack"
        return finding("step-warning", "note", message, "avoid jit_compile=True", step.detail)
    fix = "if the project uses tf.keras, take away its own pin on Keras"
    return finding("step-warning", "warning", f"{step.name} could not be tried", fix, step.detail)


def why_it_needs_a_driver(import_failure: str) -> str | None:
    """Return why nothing can be checked, if the import failed only because the machine has no NVIDIA driver."""
    driver_file = "|".join(map(re.escape, DRIVER_FILES.values()))
    if re.search(rf"ImportError: .{{0,20}}({driver_file})", import_failure):
        release = show(releases.FIRST_OPENING_CUDA_LATE)
        return f"before {release}, TensorFlow cannot be imported without the NVIDIA driver"
    return None
