"""A named package gives way only where it must, and never in silence."""

import pytest

from tests.support.choosing import lock_with, stack_of
from tests.support.packages import NEWEST_RELEASE

FIXED = ["--tf", "2.11"]  # which came out in March 2023
slow = pytest.mark.slow


def test_a_package_that_is_younger_than_the_framework_gives_way_with_a_note(user, registry):
    registry.add_wheel("plots", "1.0", ["numpy"], date="2023-01-01")
    registry.add_wheel("plots", "2.0", ["numpy>=2"], date="2025-01-01")
    locked = lock_with(user, "plots", options=["--tf", "<2.12"])
    assert (stack_of(locked), locked.versions["plots"]) == (("2.11.1", "3.10"), "1.0")
    assert locked.finding("package-held-back")["severity"] == "note"


@pytest.mark.parametrize(
    ("version", "date"), [("0.1", "2016-01-01"), pytest.param("1.0.dev2", "2023-01-01", marks=slow)]
)
def test_an_ancient_release_or_a_pre_release_is_a_warning(user, registry, version, date):
    registry.add_wheel("model", version, date=date)
    registry.add_wheel("model", "2.0", ["tensorflow>=2.21"], date="2026-01-01")
    locked = lock_with(user, "model", options=FIXED)
    assert locked.versions["model"] == version and locked.codes("warning") == ["package-held-back"]


@slow
def test_a_release_for_a_framework_that_cannot_run_gives_way_to_the_one_before(user, registry):
    registry.add_wheel("model", "0.1", date="2016-01-01")
    registry.add_wheel("model", "2.0", ["tensorflow==2.21.*"], date="2026-04-01")
    registry.add_wheel("model", "3.0", ["tensorflow>=3"], date="2026-12-20")
    locked = lock_with(user, "model")
    assert (locked.pins["tensorflow"], locked.versions["model"]) == ("2.21.0", "2.0")


@slow
def test_a_release_that_would_write_over_the_stack_gives_way_to_one_that_does_not(user, registry):
    registry.add_wheel("trees", "2.0", date="2026-01-01")
    registry.add_wheel("trees", "3.0", ["nvidia-cudnn-cu13"], date="2026-06-01")
    locked = lock_with(user, "trees")
    assert locked.versions["trees"] == "2.0" and "nvidia-cudnn-cu13" not in locked.versions


def test_a_package_for_another_cuda_gets_the_matching_build(user, registry):
    for version in ("1.26.0", "1.32.0"):
        registry.add_wheel("onnxruntime-gpu", version)
    locked = lock_with(user, "onnxruntime-gpu")
    assert (locked.versions["onnxruntime-gpu"], locked.codes("warning")) == ("1.26.0", [])


@pytest.mark.parametrize("wanted", ["onnxruntime-gpu==1.32.0", pytest.param("detector", marks=slow)])
def test_a_pin_on_a_build_for_another_cuda_is_kept_with_a_warning(user, registry, wanted):
    registry.add_wheel("onnxruntime-gpu", "1.32.0")
    registry.add_wheel("detector", "1.0", ["onnxruntime-gpu==1.32.0"])
    locked = lock_with(user, wanted)
    assert (locked.pins["tensorflow"], locked.codes("warning")) == (NEWEST_RELEASE, ["package-for-other-cuda"])


@slow
def test_an_advisory_side_pin_gives_way_to_a_package_with_a_warning(user, registry):
    registry.add_wheel("setuptools", "84.0")
    registry.add_wheel("builder", "1.0", ["setuptools>=84"])
    locked = lock_with(user, "builder", options=FIXED)
    assert (locked.versions["setuptools"], locked.codes("warning")) == ("84.0", ["pin-overridden"])


@slow
def test_a_preferred_version_is_taken_where_it_fits_and_named_where_not(user, registry):
    registry.add_wheel("pandas", "3.0")
    user.write(
        "envbuilder.toml",
        'version = 2\n[environments.tf-gpu]\npip = ["pandas"]\nprefer = ["pandas==2.0", "numpy==2.2.0", "tqdm==4"]\n',
    )
    locked = lock_with(user, options=FIXED)
    assert (locked.versions["pandas"], "tqdm" in locked.versions) == ("2.0", False)
    assert locked.finding("preference-not-kept")["message"].endswith("numpy 2.2.0 -> 1.26.4")
    assert user("lock", "--upgrade", "pandas", "--json", status=2).code == "bad-input"


@slow
def test_offline_a_package_may_be_old_and_that_is_said(user):
    lock_with(user, "pandas")
    assert "pandas" in lock_with(user, options=["--upgrade", "--offline"]).finding("packages-may-decide")["message"]


@slow
def test_another_python_is_better_than_a_pre_release(user, registry):
    registry.add_wheel("text", "2.21.0rc0", ["tensorflow==2.21.*"], date="2026-02-01")
    for version, tag in (("2.21.0", "cp310-cp310-manylinux_2_17_x86_64"), ("2.22.0", "py3-none-any")):
        registry.add_wheel("text", version, [f"tensorflow=={version}"], tag=tag, date="2026-03-01")
    registry.add_wheel("text", "2.20.0", ["tensorflow==2.20.*"], date="2025-09-01")
    locked = lock_with(user, "text", options=["--tf", "2.21"])
    assert (locked.versions["text"], locked.pins["python"]) == ("2.21.0", "3.10")
