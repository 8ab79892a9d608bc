"""`install --target` installs a target's lock whatever this machine is."""

import re

import pytest

from tests.support.registry import PYTHON
from tests.support.scenarios import scenario
from tests.support.simulator import AMPERE, K80
from tests.support.user import MANIFEST

# In a container build, the card is there and the driver is not.
BROKEN_DRIVER = AMPERE | {"SIM_FAULT": "mismatch"}
# No cuDNN has code for both.
TARGETS = """
[targets.old]
gpus = ["GTX 1080 Ti"]
driver = "580.65.06"

[targets.new]
gpus = ["10.7"]
driver = "620"
"""


@scenario
def two_locks(user):
    user.write(MANIFEST, f'[environments.tf-gpu]\npython = "{PYTHON}"\ntargets = ["old", "new"]\n{TARGETS}')
    user("lock")
    return user


@pytest.mark.parametrize(("target", "machine", "minor"), [("old", BROKEN_DRIVER, "2.22."), ("new", K80, "2.21.")])
def test_that_targets_lock_is_installed(two_locks, driver, target, machine, minor):
    result = two_locks.install("--target", target, env=driver | machine)
    assert result.pins["tensorflow"].startswith(minor) and not result.json["parts"]


def test_without_it_a_broken_driver_is_refused_with_a_pointer_to_it(two_locks, driver):
    assert "--target" in two_locks.install(env=driver | BROKEN_DRIVER, status=1).error


def test_the_generated_dockerfile_installs_every_lock_without_a_driver(two_locks, driver):
    two_locks("init", "--docker")
    dockerfile = two_locks.read("Dockerfile")
    line = re.search(r"RUN envbuilder install (.*) &&", dockerfile)[1]
    arguments = line.replace('"$TARGET"', re.search(r"ARG TARGET=(.*)", dockerfile)[1]).split()
    assert len(two_locks.install(*arguments, env=driver | BROKEN_DRIVER).json["parts"]) == 2


def test_it_is_verified_on_the_cpu_where_the_driver_is_broken(verified, driver):
    result = verified("install", "--target", "default", "--rebuild", "--json", env=driver | BROKEN_DRIVER)
    assert (result.steps["convolution"], result.json["gpu_verified"]) == ("passed", False)


def test_an_unknown_target_is_refused_with_the_known_ones(two_locks):
    assert re.search("old.*new|new.*old", two_locks.install("--target", "cluster", status=2).error)


def test_it_does_not_go_with_another_description_of_the_machine(two_locks):
    assert "--target" in two_locks("install", "--target", "old", "--gpu", "T4", status=2).err
