"""A report hides who wrote it, and not what they run."""

import pytest

from envbuilder.diagnosis.privacy import anonymise


@pytest.mark.parametrize("name", ["nvidia", "cuda", "tensorflow"])
def test_a_report_keeps_the_software_that_a_user_is_named_after(name):
    kept = "site-packages/nvidia/cudnn, tensorflow/cuda and nvidia-smi"
    assert anonymise(f"/home/{name}/lib/{kept}") == f"/home/USER/lib/{kept}"
