"""A conflict names its parties, and offers only a way out that locks."""

import re

import pytest

from tests.support.choosing import lock_with
from tests.support.packages import NEWEST_RELEASE
from tests.support.scenarios import scenario

slow = pytest.mark.slow


def options_in(hint):
    return [word for option in re.findall(r"(--[\w-]+) (\S+)", hint) for word in option]


@scenario
def against_a_side_pin(user, registry):
    registry.add_wheel("plots", "1.0", ["numpy>=2"])
    return lock_with(user, "plots", "pandas", options=["--tf", "2.11"], status=1)


def test_the_project_s_lines_are_told_from_ours(against_a_side_pin):
    parties = re.findall(r"(the project|envbuilder) asks for: ([^;\s]+)", against_a_side_pin.json["error"])
    assert parties == [("the project", "plots"), ("envbuilder", "numpy<2")]


def test_nothing_is_written(against_a_side_pin, user):
    assert (against_a_side_pin.code, user.tree()) == ("packages-unresolvable", {})


def test_the_release_that_is_offered_locks(against_a_side_pin, user):
    offered = options_in(against_a_side_pin.json["hint"])
    assert offered[0] == "--tf" and lock_with(user, "plots", "pandas", options=offered).versions["numpy"] == "2.2.0"


@slow
def test_two_packages_that_need_other_releases_are_both_named(user, registry):
    registry.add_wheel("model", "1.0")
    registry.add_wheel("model", "2.0", ["tensorflow>=2.21"])
    refused = lock_with(user, "wants-old-tf", "model==2.0", status=1)
    assert "wants-old-tf" in refused.json["error"] and "model==2.0" in refused.json["error"]
    assert refused.json["hint"].startswith("it locks with model 1.0")


@slow
def test_a_change_that_would_not_lock_is_not_offered(user, registry):
    registry.add_wheel("model", "1.0", ["tensorflow>=3"])
    refused = lock_with(user, "model==1.0", options=["--tf", "2.22", "--python", "3.13"], status=1)
    assert refused.json["hint"] == "it locks without model"


@slow
def test_a_newer_driver_is_offered_where_it_alone_helps(user, registry):
    registry.add_wheel("model", "1.0", ["tensorflow>=2.21"])
    registry.add_wheel("tensorflow", "2.14.1")
    refused = lock_with(user, "model", machine=["--gpu", "T4", "--driver", "470.82"], status=1)
    driver = re.search(r"driver (\S+) or later", refused.json["hint"])[1]
    assert lock_with(user, "model", machine=["--gpu", "T4", "--driver", driver]).pins["tensorflow"] == NEWEST_RELEASE


@slow
def test_a_package_that_needs_a_release_that_cannot_run_gets_the_reason_and_the_nearest(user, registry):
    registry.add_wheel("model", "1.0", ["tensorflow==2.3.*"])
    refused = lock_with(user, "model", machine=["--gpu", "RTX 3090", "--driver", "535.104.05"], status=1)
    assert "TensorFlow==2.3.* cannot be had here" in refused.json["error"]
    assert "runs here, 2.4," in refused.json["error"] and "--tf" not in refused.error


@slow
def test_a_conflict_that_the_catalogue_knows_gets_a_way_out_that_was_tried(user):
    refused = lock_with(user, "numpy==2.2.0", options=["--tf", "2.11", "--python", ">=3.10"], status=1)
    assert refused.finding("package-conflict")["fix"].startswith("it locks with numpy 1.26.4")


@slow
def test_a_conflict_that_was_mended_does_not_hide_that_the_channel_lacks_the_stack(user, registry):
    records = registry.records["linux-64"]
    registry.records["linux-64"] = {name: record for name, record in records.items() if "cudatoolkit" not in name}
    refused = lock_with(user, "wants-old-tf", status=1)
    assert "cudatoolkit" in refused.json["error"] and "registry may lack" in refused.json["hint"]


@slow
def test_a_conflict_that_was_mended_does_not_hide_a_local_package_that_cannot_be_built(project, registry):
    registry.add_conda("ffmpeg", "1.0", date="2026-12-20")
    project.write("lib/pyproject.toml", '[build-system]\nrequires = []\nbuild-backend = "missing"\n')
    refused = lock_with(project, "conda:ffmpeg", "./lib", options=["--as-of", "2026-12-19"], status=1)
    assert "No module named 'missing'" in refused.json["error"]
