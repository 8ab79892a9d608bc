"""The probe's arithmetic and the reading of its report. tests/test_real.py runs it on real TensorFlow."""

import ast
import contextlib
import json
from types import SimpleNamespace

import numpy
import pytest

from envbuilder.frameworks.tensorflow import probe
from envbuilder.verify.runner import read_report
from tests.support.user import ROOT

GPU = "/device:GPU:1"
EXPECTED = numpy.linspace(-3, 3, 12)


def tensor(values, device=GPU):
    return SimpleNamespace(device=f"/job:localhost/replica:0/task:0{device}", numpy=lambda: values)


@pytest.mark.parametrize(
    ("result", "said"),
    [
        (tensor(EXPECTED + numpy.eye(12)[5] * 0.05), "differs"),
        (tensor(EXPECTED * 0), "differs"),
        (tensor(numpy.where(EXPECTED > 2, numpy.nan, EXPECTED)), "NaN"),
        (tensor(EXPECTED, probe.CPU), "ran on"),
        (tensor(EXPECTED, "/device:GPU:11"), "ran on"),
        (tensor(EXPECTED[:1]), "shape"),
    ],
)
def test_the_comparison_catches(result, said):
    probe.compare("it", tensor(EXPECTED.astype("float32")), EXPECTED, GPU)
    with pytest.raises(probe.Failure, match=said):
        probe.compare("it", result, EXPECTED, GPU)


def test_the_reference_gradients_match_finite_differences():
    chance = numpy.random.RandomState(0)
    image, kernel, upstream = (chance.rand(*shape) for shape in ((1, 5, 4, 2), (3, 3, 2, 3), (1, 3, 2, 3)))
    output, for_image, for_kernel = probe.reference_convolution(image, kernel, upstream)
    assert output[0, 1, 1, 2] == pytest.approx((image[0, 1:4, 1:4] * kernel[..., 2]).sum())
    for array, gradient in ((image, for_image), (kernel, for_kernel)):
        before = (probe.reference_convolution(image, kernel, upstream)[0] * upstream).sum()
        array[0, 2, 1, 1] += 1
        after = (probe.reference_convolution(image, kernel, upstream)[0] * upstream).sum()
        assert after - before == pytest.approx(gradient[0, 2, 1, 1])


def test_one_bad_gpu_does_not_hide_the_others():
    def check(_, device):
        tried.append(device)
        assert device != GPU, "it is broken"

    runner, tried = probe.Probe({}), []
    runner.tf = SimpleNamespace(device=lambda _: contextlib.nullcontext(), constant=int)
    runner.devices = [f"/device:GPU:{index}" for index in range(3)]
    with pytest.raises(probe.Failure, match=r"^GPU:1: AssertionError: it is broken"):
        runner.on_each_device(check)
    assert tried == runner.devices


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
    assert read_report(0, text, on_gpu, has_xla, 1).gpu_verified == verified


@pytest.mark.parametrize("package", ["machine", "frameworks/tensorflow"])
def test_the_probes_keep_to_python_36_and_stand_alone(package):
    tree = ast.parse((ROOT / "envbuilder" / package / "probe.py").read_text(encoding="utf-8"), feature_version=(3, 6))
    imported = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    assert not [name for name in imported if name.startswith(("envbuilder", "__future__", "dataclasses"))]
