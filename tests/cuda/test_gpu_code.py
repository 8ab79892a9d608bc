"""Which GPUs can run which SASS and PTX."""

import pytest

from envbuilder.catalog.model import GpuCode
from envbuilder.cuda.gpu_code import gpus_served_by, support


@pytest.mark.parametrize(
    ("code", "gpu", "expected"),
    [
        (GpuCode(("80",)), (8, 9), "native"),
        (GpuCode(("86",)), (8, 0), "too-old"),
        (GpuCode(("80",)), (9, 0), "too-new"),
        (GpuCode(("80",), ("80",)), (12, 0), "jit"),
        (GpuCode(("90a",), ("90a",)), (10, 0), "too-new"),
        (GpuCode(("100f",)), (10, 3), "native"),
        (GpuCode((), ("100f",)), (12, 0), "too-new"),
        (GpuCode(("37", "52"), ("70",)), (5, 0), "too-old"),
    ],
)
def test_code_runs_natively_by_jit_or_not_at_all(code, gpu, expected):
    assert support(code, gpu) == expected


@pytest.mark.parametrize(
    ("sass", "but_not", "expected"),
    [
        ("60 70 80", None, "Pascal to Ada GPUs"),
        ("35 60", (5, 0), "Kepler and Pascal GPUs"),
        ("35 52 60", (5, 0), "Kepler to Pascal GPUs, but not for compute capability 5.0"),
    ],
)
def test_code_is_described_by_the_generations_that_it_serves(sass, but_not, expected):
    assert gpus_served_by(GpuCode(tuple(sass.split())), but_not) == expected
