"""Which of a machine's GPUs TensorFlow uses."""

from collections.abc import Sequence

from envbuilder.machine.model import ENOUGH_MULTIPROCESSORS, Gpu


def is_passed_over(gpu: Gpu, among: Sequence[Gpu]) -> bool:
    """Return whether TensorFlow ignores a GPU, as it does a small one beside a larger. An unknown size is enough."""
    largest = max(each.multiprocessors or ENOUGH_MULTIPROCESSORS for each in among)
    return gpu.multiprocessors is not None and gpu.multiprocessors < min(largest, ENOUGH_MULTIPROCESSORS)
