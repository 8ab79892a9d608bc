"""A proof belongs to the GPUs and driver that gave it. The real probe runs, on a stand-in TensorFlow that passes."""

import itertools

import pytest

from envbuilder.environment.proofs import CPU, Hardware, Proof
from tests.support.marks import first_by_default
from tests.support.scenarios import scenario
from tests.support.simulator import AMPERE, H100, V100, WRONG_ON_AMPERE
from tests.support.wrappers import read_only

OTHERS = {"card": H100, "driver": AMPERE | {"SIM_DRIVER": "580.65.06", "SIM_CUDA": "13000"}}
BROKEN_V100 = V100 | {"STAND_IN_WRONG_ON": "V100"}


def install_for_the_gpu(user, machine, **options):
    return user("install", "--require-gpu", "--json", env=machine, **options)


def ran_the_probe(result):
    return result.json["log"] is not None


def is_listed_as_verified(user, machine):
    return user.environments(env=machine)[0]["gpu_verified"]


def test_a_pass_on_a_gpu_is_said_first(verified):
    assert verified.created.out.splitlines()[0].endswith("GPU verified")


def test_a_pass_is_reported_again_and_not_repeated(verified, driver):
    again = install_for_the_gpu(verified, driver | AMPERE)
    assert (again.json["gpu_verified"], again.changed, ran_the_probe(again)) == (True, False, False)
    assert set(again.steps.values()) == {"passed"}


@pytest.mark.parametrize("command", ["install --require-gpu", "create --require-gpu", "verify"])
def test_with_no_gpu_it_is_not_verified_and_says_where_it_was(verified, command):
    said = verified(*command.split(), status=3).said
    assert "GPU verified" not in said and "NVIDIA GeForce RTX 3060" in said


@pytest.mark.parametrize("machine", [{}, *OTHERS.values()], ids=["no gpu", *OTHERS])
def test_other_hardware_does_not_inherit_the_proof(verified, driver, machine):
    variables = driver | machine if machine else {}
    assert verified.install(env=variables).json["gpu_verified"] is False
    assert is_listed_as_verified(verified, variables) is False


@pytest.mark.parametrize("other", OTHERS)
def test_a_person_is_shown_that_the_proof_is_not_for_this_hardware(verified, driver, other):
    assert "not verified here" in verified("list", env=driver | OTHERS[other]).said


@scenario(params=first_by_default(1, OTHERS))
def verified_twice(verified, driver, param):
    """`verified`, after `second`, an install on the hardware `other`. `first_build` is the build before that."""
    verified.first_build, verified.other = verified.prefix(), driver | OTHERS[param]
    verified.second = install_for_the_gpu(verified, verified.other)
    return verified


def test_other_hardware_is_verified_for_itself_in_the_same_build(verified_twice):
    assert (ran_the_probe(verified_twice.second), verified_twice.second.changed) == (True, False)
    assert verified_twice.prefix() == verified_twice.first_build


def test_both_proofs_are_used(verified_twice, driver):
    for machine in (driver | AMPERE, verified_twice.other):
        assert not ran_the_probe(install_for_the_gpu(verified_twice, machine))


def test_both_proofs_are_listed(verified_twice):
    (row,) = verified_twice.environments(env=verified_twice.other)
    assert (row["status"], row["gpu_verified"], len(row["verified_on"])) == ("verified", True, 2)


@scenario
def failed_on_a_v100(verified, driver):
    return verified("install", "--json", env=driver | BROKEN_V100, status=1)


def test_a_failure_on_another_kind_of_node_counts_there(failed_on_a_v100, user, driver):
    assert failed_on_a_v100.steps["convolution"] == "failed"
    assert user.environments(env=driver | BROKEN_V100)[0]["status"] == "failed"


def test_a_failure_on_another_kind_of_node_leaves_this_one_proved(failed_on_a_v100, user, driver):
    again = install_for_the_gpu(user, driver | AMPERE)
    assert (again.changed, ran_the_probe(again)) == (False, False)


@scenario
def failed_later(verified, driver):
    verified("verify", env=driver | AMPERE | WRONG_ON_AMPERE, status=1)
    return verified


def test_a_later_failure_ends_the_proof(failed_later, driver):
    assert is_listed_as_verified(failed_later, driver | AMPERE) is False


def test_a_later_failure_makes_install_build_again(failed_later, driver):
    assert install_for_the_gpu(failed_later, driver | AMPERE).changed is True


@pytest.mark.slow
def test_a_read_only_home_is_verified_on_a_new_kind_of_node(verified, driver):
    ordinary_bytecode = {"PYTHONPYCACHEPREFIX": ""}
    machine = driver | H100 | ordinary_bytecode
    assert ran_the_probe(install_for_the_gpu(verified, machine, wrapper=read_only(verified.home)))


def verify_with_a_stray_file(user, machine, status):
    stray = user.site_packages() / "patch.py"
    stray.touch()
    result = user("verify", "--json", env=machine, status=status)
    stray.unlink()
    return result


def test_a_pass_of_a_build_that_was_changed_by_hand_is_not_kept(verified, driver):
    assert "lock-drift" in verify_with_a_stray_file(verified, driver | H100, status=0).codes("warning")
    assert is_listed_as_verified(verified, driver | H100) is False


def test_a_failure_of_a_build_that_was_changed_by_hand_ends_the_proof(verified, driver):
    verify_with_a_stray_file(verified, driver | AMPERE | WRONG_ON_AMPERE, status=1)
    assert is_listed_as_verified(verified, driver | AMPERE) is False


_GPU_SETS = [frozenset(gpus) for count in (1, 2, 3) for gpus in itertools.combinations("abc", count)]
ALL_HARDWARE = [CPU, *(Hardware(gpus, driver, "12.4") for gpus in _GPU_SETS for driver in ("550.1", "580.2"))]


def test_a_pass_speaks_only_for_gpus_that_it_ran_on_under_that_driver():
    for there, here in itertools.product(ALL_HARDWARE, repeat=2):
        assert Proof(there, True, []).speaks_for(here) == (there.driver == here.driver and here.gpus <= there.gpus)


def test_a_failure_speaks_only_where_all_its_gpus_are_under_that_driver():
    for there, here in itertools.product(ALL_HARDWARE, repeat=2):
        assert Proof(there, False, []).speaks_for(here) == (there.driver == here.driver and here.gpus >= there.gpus)
