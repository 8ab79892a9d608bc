"""What the answers of TensorFlow's probe mean, where they differ from the other frameworks'."""

import re
from collections.abc import Iterable

from envbuilder.cuda.names import DRIVER_FILES
from envbuilder.frameworks.tensorflow import releases
from envbuilder.model.stack import PartialStack
from envbuilder.model.steps import Step
from envbuilder.model.versions import numbers, show

# Without the tools for it, this step's failure is only a warning.
OPTIONAL_STEP = "xla"


def must_pass_optional_step(stack: PartialStack, has_ptxas: bool) -> bool:
    """Return whether an environment has all that XLA needs, and its Keras cannot train without it."""
    return has_ptxas and numbers(stack.tensorflow) >= releases.FIRST_NEEDING_PTXAS


def has_optional_warning(steps: Iterable[Step]) -> bool:
    return any(step.name == OPTIONAL_STEP and step.status == "warning" for step in steps)


def why_it_needs_a_driver(import_failure: str) -> str | None:
    """Return why nothing can be checked, if the import failed only because the machine has no NVIDIA driver."""
    driver_file = "|".join(map(re.escape, DRIVER_FILES.values()))
    if re.search(rf"ImportError: .{{0,20}}({driver_file})", import_failure):
        release = show(releases.FIRST_OPENING_CUDA_LATE)
        return f"before {release}, TensorFlow cannot be imported without the NVIDIA driver"
    return None
