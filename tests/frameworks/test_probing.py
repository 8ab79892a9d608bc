"""The probe's arithmetic. tests/real runs it on the real frameworks."""

from types import SimpleNamespace

import numpy
import pytest

from envbuilder.frameworks.probing import arithmetic
from envbuilder.frameworks.probing.protocol import Failure
from envbuilder.frameworks.probing.steps import Request
from envbuilder.frameworks.tensorflow.probe import TensorFlowProbe

GPU = TensorFlowProbe.GPU
EXPECTED = numpy.linspace(-3, 3, 12)


def tensor(values, device=GPU):
    return SimpleNamespace(device=f"/job:localhost/replica:0/task:0{device}", numpy=lambda: values)


def compare(result):
    probe = TensorFlowProbe(Request(["tensorflow"]))
    probe.device = GPU
    return probe.compare(["it"], [result], [EXPECTED])


def test_the_comparison_allows_for_single_precision():
    assert compare(tensor(EXPECTED.astype("float32"))) == "matches NumPy"


@pytest.mark.parametrize(
    ("result", "said"),
    [
        (tensor(EXPECTED + numpy.eye(12)[5] * 0.05), "differs"),
        (tensor(EXPECTED * 0), "differs"),
        (tensor(numpy.where(EXPECTED > 2, numpy.nan, EXPECTED)), "NaN"),
        (tensor(EXPECTED, TensorFlowProbe.CPU), "ran on"),
        (tensor(EXPECTED, "/device:GPU:10"), "ran on"),
        (tensor(EXPECTED[:1]), "shape"),
    ],
)
def test_the_comparison_says_what_is_wrong(result, said):
    with pytest.raises(Failure, match=said):
        compare(result)


@pytest.fixture
def arrays():
    """An image, a kernel, and the gradient that flows back into their convolution."""
    chance = numpy.random.RandomState(0)
    return [chance.rand(*shape) for shape in ((1, 5, 4, 2), (3, 3, 2, 3), (1, 3, 2, 3))]


def test_the_reference_convolution_is_a_sum_over_each_window(arrays):
    image, kernel, _ = arrays
    output = arithmetic.reference_convolution(*arrays)[0]
    assert output[0, 1, 1, 2] == pytest.approx((image[0, 1:4, 1:4] * kernel[..., 2]).sum())


@pytest.mark.parametrize("which", [0, 1], ids=["image", "kernel"])
def test_a_reference_gradient_matches_finite_differences(arrays, which):
    before, *gradients = arithmetic.reference_convolution(*arrays)
    arrays[which][0, 2, 1, 1] += 1
    after = arithmetic.reference_convolution(*arrays)[0]
    assert ((after - before) * arrays[2]).sum() == pytest.approx(gradients[which][0, 2, 1, 1])


def test_no_gradient_in_training_is_so_small_that_adams_epsilon_would_show():
    inputs, targets = arithmetic.random_array(32, 5), arithmetic.random_array(32, 3)
    gradients = 2 * inputs.T.dot(targets) / targets.size
    epsilon = 1e-7 / numpy.sqrt(1 - 0.999)  # as the first step sees it
    assert epsilon / numpy.abs(gradients).min() < arithmetic.TOLERANCE / 2


def test_the_inputs_lose_nothing_in_tensorfloat_32():
    dropped_bits = arithmetic.random_array(64, 33).view("uint32") & (2**13 - 1)
    assert not dropped_bits.any()
