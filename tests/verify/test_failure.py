"""What is offered after a failed verification."""

import pytest

import envbuilder
from envbuilder.model.stack import PartialStack
from envbuilder.model.steps import Step
from envbuilder.verify.failure import next_candidate


@pytest.mark.parametrize(
    ("stack", "step", "options"),
    [
        (PartialStack("2.21.0"), "convolution", "--tf 2.20"),
        (PartialStack(torch="2.10.0"), "convolution", "--torch 2.9"),
        (PartialStack(torch="2.10.0", jax="0.10.2"), "jax:convolution", "--jax 0.9"),
        (PartialStack(jax="0.4.38"), "convolution", None),
    ],
)
def test_the_next_candidate_is_an_older_release_of_the_framework_that_failed(stack, step, options):
    assert next_candidate(stack, Step(step, "failed"), envbuilder.describe("8.6", "580.65.06", "linux")) == options
