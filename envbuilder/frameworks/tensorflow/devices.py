"""Which of a machine's GPUs TensorFlow uses."""

from collections.abc import Sequence

from envbuilder.machine.model import ENOUGH_MULTIPROCESSORS, Gpu
from envbuilder.model.findings import Finding, finding


def is_passed_over(gpu: Gpu, among: Sequence[Gpu]) -> bool:
    """Return whether TensorFlow ignores a GPU, as it does a small one beside a larger. An unknown size is enough."""
    largest = max(each.multiprocessors or ENOUGH_MULTIPROCESSORS for each in among)
    return gpu.multiprocessors is not None and gpu.multiprocessors < min(largest, ENOUGH_MULTIPROCESSORS)


def small_gpu_taken_instead(gpus: Sequence[Gpu]) -> list[Finding]:
    """Warn if CUDA lists an ignored GPU before a used one. TensorFlow then counts wrongly, and takes the small one."""
    used = [position for position, gpu in enumerate(gpus) if not is_passed_over(gpu, gpus)]
    small = [gpu for gpu in gpus[: max(used, default=0)] if is_passed_over(gpu, gpus)]
    if not small:
        return []
    message = f"the small {small[0].name} comes first, so TensorFlow would use it in place of a larger GPU"
    fix = "unset CUDA_DEVICE_ORDER, or leave that GPU out with CUDA_VISIBLE_DEVICES or `envbuilder run --gpus`"
    return [finding("gpu-passed-over", "warning", message, fix)]
