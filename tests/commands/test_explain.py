"""explain: what a code or a cause means."""

import pytest

from envbuilder.model.errors import error_types


@pytest.mark.parametrize(("word", "named"), [("cudnn-gpu-too-old", "9.11"), ("gpu-memory", "memory_limit")])
def test_a_code_or_a_cause_is_explained(cli, word, named):
    assert named in cli("explain", word).out


def test_a_misspelt_code_gets_the_right_one(cli):
    assert "cudnn-gpu-too-old" in cli("explain", "cudnn-gpu-to-old", "--json", status=2).error


def test_every_error_is_explained(cli):
    assert {kind.code for kind in error_types()} <= set(cli("explain", "--json").json["codes"])
