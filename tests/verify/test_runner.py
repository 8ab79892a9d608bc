"""Reading the probe's report."""

import json

import pytest

from envbuilder.frameworks.tensorflow import probe
from envbuilder.verify.report import ProbeOutput, read_report


def output(**statuses):
    return "\n".join(f"0: {probe.MARK}{json.dumps({'name': n, 'status': s})}" for n, s in statuses.items())


ALL = dict.fromkeys(probe.STEPS, "passed")


@pytest.mark.parametrize(
    ("text", "on_gpu", "has_xla", "verified"),
    [
        (output(**ALL), True, True, True),
        (output(**ALL), False, True, False),
        (output(**ALL | {"xla": "failed"}), True, False, True),
        (output(**ALL | {"xla": "failed"}), True, True, False),
        (output(**ALL | {"convolution": "running"}), True, True, False),
        (output(**ALL | {"devices": "skipped"}), True, True, False),
        ("", True, True, False),
    ],
)
def test_only_a_whole_pass_on_a_gpu_verifies_it(text, on_gpu, has_xla, verified):
    assert read_report(ProbeOutput(0, text, 1), on_gpu, has_xla).gpu_verified == verified
