"""`install --target` installs a target's lock whatever this machine is."""

import re

import pytest

from envbuilder.locking.lockset import read_installable
from envbuilder.locking.match import groups_to_install, targets_named
from envbuilder.machine.source import MachineSource
from envbuilder.project.manifest import find_manifest
from tests.support.scenarios import scenario
from tests.support.simulator import AMPERE, K80
from tests.support.user import MANIFEST

# In a container build, the card is there and the driver is not.
BROKEN_DRIVER = AMPERE | {"SIM_FAULT": "mismatch"}
TARGETS = {"old": ("Tesla K80", "470.82.01"), "new": ("H100", "580.65.06")}


@scenario
def two_locks(user):
    """A project whose two targets can share no stack."""
    tables = [f'[targets.{name}]\ngpus = ["{gpu}"]\ndriver = "{driver}"\n' for name, (gpu, driver) in TARGETS.items()]
    user.write(MANIFEST, "\n".join(['[environments.tf-gpu]\ntargets = ["old", "new"]', *tables]))
    user("lock")
    return user


@pytest.mark.parametrize(
    ("names", "groups"),
    [(["old"], ["linux-tf2.11"]), (["new"], ["linux-tf2.22"]), (["all"], ["linux-tf2.11", "linux-tf2.22"])],
)
def test_a_targets_own_lock_is_chosen(two_locks, names, groups):
    lock_set = read_installable(find_manifest(two_locks.project), None)
    targets = targets_named(lock_set, names)
    matches = groups_to_install(lock_set, MachineSource(targets), targets, force=False)
    assert sorted(match.group for match in matches) == groups


@pytest.mark.parametrize("machine", [BROKEN_DRIVER, K80], ids=["a broken driver", "another GPU"])
def test_it_is_installed_where_a_plain_install_is_refused(locked, driver, machine):
    locked.install(env=driver | machine, status=1)
    locked.install("--target", "default", env=driver | machine)
    assert locked.can_import()


def test_the_refusal_of_a_broken_driver_points_to_it(locked, driver):
    assert "--target" in locked.install(env=driver | BROKEN_DRIVER, status=1).error


def test_it_is_verified_on_the_cpu_where_the_driver_is_broken(verified, driver):
    result = verified("install", "--target", "default", "--rebuild", "--json", env=driver | BROKEN_DRIVER)
    assert (result.steps["convolution"], result.json["gpu_verified"]) == ("passed", False)


def test_an_unknown_target_is_refused_with_the_known_ones(two_locks):
    assert re.search("old.*new|new.*old", two_locks.install("--target", "cluster", status=2).error)


def test_it_does_not_go_with_another_description_of_the_machine(two_locks):
    assert "--target" in two_locks("install", "--target", "old", "--gpu", "T4", status=2).err
