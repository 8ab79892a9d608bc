"""Reading the probe's report."""

import json

import pytest

from envbuilder.frameworks.probing.protocol import MARK
from envbuilder.frameworks.tensorflow.probe import TensorFlowProbe
from envbuilder.machine.model import Gpu
from envbuilder.machine.source import MachineSource
from envbuilder.verify.per_gpu import sum_up
from envbuilder.verify.report import ImportJobs, ProbeOutput, read_report
from envbuilder.verify.runner import run_through, runs_within
from envbuilder.verify.slots import Slot, every_slot
from envbuilder.verify.subject import Subject
from tests.support import working
from tests.support.files import write_files
from tests.support.simulator import TWO_GPUS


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


@pytest.mark.slow
def test_several_frameworks_go_through_a_command_prefix_and_leave_a_busy_gpu_alone(tmp_path, driver):
    working.venv_with(tmp_path, "torch", "jax")
    write_files(tmp_path, {"etc/conda/activate.d/envbuilder.sh": ""})
    variables = driver | TWO_GPUS | working.VARIABLES | {"SIM_BUSY": "0:46"}
    source = MachineSource(via=["env", *(f"{name}={value}" for name, value in variables.items())])
    slots, subject = every_slot(source.execution_host.gpus, None), Subject(("torch", "jax"))
    whole = run_through(source, tmp_path, subject, slots, 60, ImportJobs({}, 1))
    probed = sum_up(subject, runs_within(whole, subject, slots))
    assert (list(probed.busy), probed.free, probed.report.gpu_verified) == (slots[:1], slots[1:], True)
    assert probed.report.steps[-1] == ("reversed", "passed", "JAX, then PyTorch in one process")
