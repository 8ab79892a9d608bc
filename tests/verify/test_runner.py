"""Reading the probe's report."""

import json

import pytest

from envbuilder.frameworks.probing.protocol import MARK
from envbuilder.frameworks.tensorflow.probe import TensorFlowProbe
from envbuilder.machine.model import Gpu
from envbuilder.verify.report import ProbeOutput, read_report
from envbuilder.verify.runner import runs_within
from envbuilder.verify.slots import Slot
from envbuilder.verify.subject import Subject


def output(**statuses):
    return "\n".join(f"0: {MARK}{json.dumps({'name': n, 'status': s})}" for n, s in statuses.items())


ALL = dict.fromkeys(TensorFlowProbe.STEPS, "passed")
RUN = ("tensorflow",)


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
    assert read_report(ProbeOutput(0, text, 1), RUN, on_gpu, has_xla).gpu_verified == verified


def test_what_srun_says_at_the_end_goes_with_the_run_that_was_killed():
    slots = [Slot(position, Gpu("T4"), str(position)) for position in range(2)]
    runs = "".join(f"ENVBUILDER-RUN-BEGAN\nENVBUILDER-RUN-ENDED {status}\n" for status in (137, 0))
    outputs = runs_within(ProbeOutput(0, f"{runs}slurmstepd: Detected 1 oom-kill event", 1), Subject(RUN), slots)
    ended = [of_slot[RUN] for of_slot in outputs.values()]
    assert [(each.exit_status, "oom-kill" in each.text) for each in ended] == [(137, True), (0, False)]
