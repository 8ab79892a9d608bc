"""The project's packages choose TensorFlow and Python. The registry has 2.10, 2.11, 2.21 and 2.22."""

import pytest

from tests.support.archives import backend_giving, wheel
from tests.support.choosing import lock_with, locked_versions, stack_of
from tests.support.packages import NEWEST_RELEASE
from tests.support.scenarios import scenario
from tests.support.user import ENVIRONMENT_FILE

NEWEST = (NEWEST_RELEASE, "3.13")
OLD = ("2.11.1", "3.10")
slow = pytest.mark.slow


def test_packages_that_fit_leave_the_best_stack_and_are_not_mentioned(user):
    locked = lock_with(user, "pandas")
    assert (stack_of(locked), locked.codes()) == (NEWEST, [])


@scenario
def held_back(user, registry):
    """uv alone would keep the stack and take 0.1, which asks for nothing."""
    registry.add_wheel("model", "0.1")
    registry.add_wheel("model", "2.0", ["layers"])
    registry.add_wheel("layers", "1.0", ["tensorflow<2.12"])
    return lock_with(user, "model")


def test_the_newest_release_of_a_named_package_outranks_a_newer_framework(held_back):
    assert (stack_of(held_back), held_back.versions["model"]) == (OLD, "2.0")


def test_the_chosen_release_gets_its_own_cuda_and_side_pins(held_back):
    assert (held_back.versions["cudatoolkit"], held_back.versions["numpy"]) == ("11.2.2", "1.26.4")


def test_what_held_the_stack_back_is_named(held_back):
    assert "model needs TensorFlow<2.12" in held_back.finding("package-holds-back")["message"]


def test_a_stack_that_packages_chose_stays_when_another_is_added(held_back, user):
    assert user("add", "pandas", "--json").json["changes"] == ["+ pandas 2.0"]


@slow
def test_adding_a_package_moves_a_locked_stack_and_says_so(user):
    lock_with(user)
    added = user("add", "wants-old-tf", "--json")
    assert stack_of(added) == OLD and "package-holds-back" in added.codes()


@slow
def test_a_dependency_that_both_share_can_choose_the_release(user, registry):
    registry.add_wheel("six", "2.0")
    registry.replace_wheel("tensorflow", NEWEST_RELEASE, ["six>=2"])
    registry.add_wheel("plots", "1.0", ["six<2"])
    assert stack_of(lock_with(user, "plots")) == ("2.21.0", "3.13")


def test_a_release_that_crashes_on_what_a_package_needs_is_passed_over(user, registry):
    registry.add_wheel("plots", "1.0", ["numpy<2"])
    assert stack_of(lock_with(user, "plots")) == ("2.21.0", "3.13")


@pytest.mark.parametrize(
    "release",
    [{"python": "<3.11"}, pytest.param({"tag": "cp310-cp310-manylinux_2_17_x86_64"}, marks=slow)],
    ids=["requires-python", "wheels"],
)
def test_a_package_for_earlier_pythons_chooses_the_python(user, registry, release):
    registry.add_wheel("audio", "1.0", **release)
    locked = lock_with(user, "audio")
    assert (
        stack_of(locked) == (NEWEST_RELEASE, "3.10") and "audio 1.0" in locked.finding("package-holds-back")["message"]
    )


@slow
def test_a_dependency_without_a_wheel_chooses_the_python(user, registry):
    registry.add_wheel("audio", "1.0", ["codec"])
    registry.add_wheel("codec", "1.0", tag="cp310-cp310-manylinux_2_17_x86_64")
    assert stack_of(lock_with(user, "audio")) == (NEWEST_RELEASE, "3.10")


@slow
def test_a_local_package_s_range_of_pythons_counts(user):
    user.write("lib/pyproject.toml", '[project]\nname = "lib"\nversion = "1"\nrequires-python = "<3.11"\n')
    assert stack_of(lock_with(user, "./lib")) == (NEWEST_RELEASE, "3.10")


@slow
def test_the_gpu_package_s_name_means_the_stack_s_framework(user, registry):
    registry.add_wheel("model", "1.0", ["tensorflow-gpu>=2.4,<2.12"])
    locked = lock_with(user, "model")
    assert stack_of(locked) == OLD and "tensorflow-gpu" not in locked.versions


def test_a_conda_package_chooses_the_release_and_brings_no_second_framework(user, registry):
    registry.add_conda("segment", "1.0", "noarch", ["tensorflow >=2.10,<2.12.0a0"])
    locked = lock_with(user, "conda:segment")
    assert stack_of(locked) == OLD and locked.versions["tensorflow"] == "2.11.1"


@slow
def test_a_conda_package_chooses_the_python(user, registry):
    registry.add_conda("gdal", "3.0", "linux-64", ["python >=3.10,<3.11.0a0"])
    assert stack_of(lock_with(user, "conda:gdal")) == (NEWEST_RELEASE, "3.10")


@slow
def test_conda_gives_way_where_pip_s_packages_need_an_earlier_version(user, registry):
    for version in ("1.0", "2.0"):
        registry.add_conda("arrays", version, "linux-64", ["python"])
        registry.add_wheel("arrays", version)
    registry.add_wheel("plots", "1.0", ["arrays<2"])
    locked = lock_with(user, "conda:arrays", "plots")
    assert (stack_of(locked), locked.versions["arrays"]) == (NEWEST, "1.0")


@slow
def test_a_registry_that_lacks_the_stack_is_no_reason_for_another(user, registry):
    registry.wheels["tensorflow"] = [name for name in registry.wheels["tensorflow"] if "2.22" not in name]
    assert lock_with(user, "pandas", status=1).code == "packages-unresolvable"


@slow
def test_a_companion_that_comes_with_another_package_gets_what_it_needs(user, registry):
    registry.add_wheel("model", "1.0", ["tensorflow-hub"])
    registry.add_wheel("tensorflow-hub", "0.16.1")
    registry.add_wheel("setuptools", "84.0")
    lock_with(user, "model")
    assert locked_versions(user)["setuptools"] == "70.0" and "for tensorflow-hub" in user.read(ENVIRONMENT_FILE)


@slow
def test_a_companion_that_comes_with_another_package_chooses_its_release(user, registry):
    registry.add_wheel("model", "1.0", ["tensorflow-addons==0.19.0"])
    registry.add_wheel("tensorflow-addons", "0.19.0")
    registry.add_wheel("typeguard", "2.13")
    assert stack_of(lock_with(user, "model")) == OLD


@slow
def test_what_a_setup_script_asks_for_counts_as_named(user, registry):
    registry.add_wheel("model", "0.1")
    registry.add_wheel("model", "2.0", ["tensorflow==2.21.*"])
    script = "import setuptools\nsetuptools.setup(install_requires=['model'], python_requires='<3.11')\n"
    user.write("lib/setup.py", script)
    user.write("lib/pyproject.toml", '[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["."]\n')
    user.write("lib/own.py", backend_giving(*wheel("lib", "1", ["model"])))
    locked = lock_with(user, "./lib")
    assert (stack_of(locked), locked.versions["model"]) == (("2.21.0", "3.10"), "2.0")


@slow
def test_releases_that_a_companion_s_range_rules_out_are_not_solved(user, registry):
    registry.add_wheel("agents", "1.0", ["tensorflow-probability>=0.19,<0.20"])
    for version in ("0.19.0", "0.25.0"):
        registry.add_wheel("tensorflow-probability", version)
    locked = lock_with(user, "agents")
    assert locked.pins["tensorflow"] == "2.11.1" and not any("tensorflow-2.21" in path for path in locked.requests)
