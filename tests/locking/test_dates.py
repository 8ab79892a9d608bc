"""--as-of: both solvers see only what existed on a day."""

import pytest

from tests.support.choosing import lock_with, locked_versions, stack_of
from tests.support.packages import NEWEST_RELEASE
from tests.support.scenarios import scenario

DAY = ["--as-of", "2023-03-21"]  # after TensorFlow 2.11.1, and before 2.12
slow = pytest.mark.slow


@scenario
def dated(user, registry):
    for version, date in (("1.0", "2023-03-21"), ("2.0", "2023-03-22")):
        registry.add_wheel("plots", version, date=date)
        registry.add_conda("ffmpeg", version, date=date)
    registry.wheels["nvidia-cuda-nvcc-cu11"] = []
    registry.add_wheel("nvidia-cuda-nvcc-cu11", "11.8.89", date="2024-01-01")
    registry.add_conda("cudnn", "8.9.7.29", "linux-64", ["cudatoolkit 11.*"], date="2024-01-01")
    return lock_with(user, "plots", "conda:ffmpeg", options=DAY)


def test_the_framework_and_both_kinds_of_package_are_of_that_day(dated):
    assert (stack_of(dated), dated.versions["plots"], dated.versions["ffmpeg"]) == (("2.11.1", "3.10"), "1.0", "1.0")


def test_the_stack_s_own_cuda_may_be_younger(dated):
    assert (dated.versions["cudnn"], dated.versions["nvidia-cuda-nvcc-cu11"]) == ("8.9.7.29", "11.8.89")


def test_lifting_the_day_lets_go_of_its_pins(dated, user):
    assert user("lock", "--as-of", "none", "--json").pins["tensorflow"] == NEWEST_RELEASE
    assert (locked_versions(user)["plots"], locked_versions(user)["ffmpeg"]) == ("2.0", "2.0")


@slow
def test_a_conda_package_that_came_later_is_taken_from_a_later_day_with_a_note(user, registry):
    registry.add_conda("ffmpeg", "1.0", date="2023-05-01")
    registry.add_conda("ffmpeg", "2.0", date="2025-01-01")
    locked = lock_with(user, "conda:ffmpeg", options=DAY)
    assert (locked.versions["ffmpeg"], locked.codes()) == ("1.0", ["as-of-moved"])


@slow
def test_a_pin_that_came_later_is_refused_with_the_way_out(user, registry):
    registry.add_wheel("plots", "2.0", date="2025-01-01")
    assert lock_with(user, "plots==2.0", options=DAY, status=1).json["hint"] == "it locks with --as-of none"


@slow
def test_an_index_without_dates_is_named_as_the_cause(user, registry):
    registry.add_wheel("plots", "1.0", date=None)
    refused = lock_with(user, "plots", options=DAY, status=1)
    assert "does not say when" in refused.json["error"] and "--as-of none" in refused.json["hint"]
