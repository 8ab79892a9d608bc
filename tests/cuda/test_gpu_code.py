"""Which GPUs can run which SASS and PTX."""

import pytest

from envbuilder.catalog.model import GpuCode
from envbuilder.cuda.gpu_code import support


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
