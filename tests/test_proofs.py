"""A proof belongs to the GPUs and driver that gave it. The real probe runs, on a stand-in TensorFlow that passes."""

import random

import pytest

import envbuilder
from envbuilder.environment.proofs import CPU, Hardware, Proof
from tests.support.simulator import AMPERE, H100, V100
from tests.support.user import mounted

WRONG_ON_AMPERE = {"STAND_IN_WRONG_ON": "3060"}


@pytest.fixture
def verified(provable, driver):
    """An environment that has passed on an RTX 3060."""
    provable.write("envbuilder.toml", provable.read("envbuilder.toml") + 'targets = ["default"]\n')
    provable.created = provable("create", "--require-gpu", env=driver | AMPERE)
    return provable


def ran_the_probe(result):
    return result.json["log"] is not None


def test_a_pass_on_a_gpu_is_said_and_is_not_repeated(verified, driver):
    assert verified.created.out.splitlines()[-1] == "GPU verified"
    again = verified("install", "--require-gpu", "--json", env=driver | AMPERE)
    assert (again.json["gpu_verified"], again.json["changed"], ran_the_probe(again)) == (True, False, False)
    assert set(again.steps.values()) == {"passed"}


def test_with_no_gpu_it_is_not_verified(verified):
    for arguments in (["install", "--require-gpu"], ["create", "--require-gpu"], ["verify"]):
        result = verified(*arguments, status=3)
        assert "GPU verified" not in result.out and "has passed on NVIDIA GeForce RTX 3060" in result.out
    assert verified("install", "--no-verify", "--json").json["gpu_verified"] is False
    assert verified.environments()[0]["gpu_verified"] is False


@pytest.mark.parametrize(
    "other", [H100, AMPERE | {"SIM_DRIVER": "580.65.06", "SIM_CUDA": "13000"}], ids=["card", "driver"]
)
def test_other_hardware_is_verified_for_itself_and_both_proofs_are_kept(verified, driver, other):
    prefix = verified.prefix()
    assert verified("install", "--no-verify", "--json", env=driver | other).json["gpu_verified"] is False
    assert "not verified here" in verified("list", env=driver | other).out
    first = verified("install", "--require-gpu", "--json", env=driver | other)
    assert (ran_the_probe(first), first.json["changed"], verified.prefix()) == (True, False, prefix)
    for machine in (AMPERE, other):
        assert not ran_the_probe(verified("install", "--require-gpu", "--json", env=driver | machine))
    (row,) = verified.environments(env=driver | other)
    assert (row["status"], row["gpu_verified"], len(row["verified_on"])) == ("verified", True, 2)


def test_a_failure_on_one_kind_of_node_leaves_the_others_proved(verified, driver):
    broken = driver | V100 | {"STAND_IN_WRONG_ON": "V100"}
    assert verified("install", "--json", env=broken, status=1).steps["convolution"] == "failed"
    assert verified.environments(env=broken)[0]["status"] == "failed"
    again = verified("install", "--require-gpu", "--json", env=driver | AMPERE)
    assert (again.json["changed"], ran_the_probe(again)) == (False, False)


def test_a_later_failure_ends_the_proof(verified, driver):
    verified("verify", env=driver | AMPERE | WRONG_ON_AMPERE, status=1)
    assert verified.environments(env=driver | AMPERE)[0]["gpu_verified"] is False
    assert verified("install", "--require-gpu", "--json", env=driver | AMPERE).json["changed"] is True


def test_a_read_only_home_is_verified_on_a_new_kind_of_node(verified, driver):
    wrapper = mounted('mount --bind "$0" "$0"; mount -o remount,ro,bind "$0"', verified.home)
    assert ran_the_probe(verified("install", "--require-gpu", "--json", env=driver | H100, wrapper=wrapper))


def test_a_pass_of_a_build_that_was_changed_by_hand_is_not_kept(verified, driver):
    stray = next(verified.prefix().glob("lib/*/site-packages")) / "patch.py"
    stray.touch()
    assert "lock-drift" in verified("verify", "--json", env=driver | H100).codes("warning")
    stray.unlink()
    assert verified.environments(env=driver | H100)[0]["gpu_verified"] is False


def test_a_failure_of_a_build_that_was_changed_by_hand_ends_the_proof(verified, driver):
    stray = next(verified.prefix().glob("lib/*/site-packages")) / "patch.py"
    stray.touch()
    verified("verify", env=driver | AMPERE | WRONG_ON_AMPERE, status=1)
    stray.unlink()
    assert verified.environments(env=driver | AMPERE)[0]["gpu_verified"] is False


def test_a_retried_build_is_published_with_its_manifest_and_locks(verified, driver):
    before = verified.tree()
    verified("add", "pandas", env=driver | AMPERE | WRONG_ON_AMPERE, status=1)
    assert verified.tree() == before
    assert verified("verify", "--json", env=driver | AMPERE).json["prefix"].endswith("current")
    assert verified.python("import pandas; print('there')") == "there"
    assert "pandas" in verified.read("envbuilder.toml")
    again = verified("install", "--require-gpu", "--json", env=driver | AMPERE)
    assert (again.json["changed"], ran_the_probe(again)) == (False, False)


def test_a_retried_build_does_not_write_over_later_edits(verified, driver):
    verified("add", "pandas", env=driver | AMPERE | WRONG_ON_AMPERE, status=1)
    verified.write("envbuilder.toml", "# mine\n" + verified.read("envbuilder.toml"))
    before = verified.tree()
    assert "environment-behind" in verified("verify", "--json", env=driver | AMPERE).codes("warning")
    assert verified.tree() == before


def test_a_proof_through_a_command_prefix_is_that_machines(provable, driver):
    via = " ".join(["env", *(f"'{name}={value}'" for name, value in (driver | H100).items())])
    assert provable("create", "--via", via, "--require-gpu", "--json").json["gpu_verified"] is True
    assert [provable.environments(env=env)[0]["gpu_verified"] for env in ({}, driver | H100)] == [False, True]


def test_the_api_creates_and_verifies(provable, driver, monkeypatch):
    for name, value in (provable.variables | driver | AMPERE).items():
        monkeypatch.setenv(name, value)
    assert envbuilder.detect().gpus[0].capability == (8, 6)
    outcome = envbuilder.create(project=provable.project, packages=["pandas"])
    assert (outcome.gpu_verified, outcome.failed, outcome.to_json()["changed"]) == (True, False, True)
    assert list(outcome.prefix.glob("lib/*/site-packages/pandas.py"))
    monkeypatch.setenv("STAND_IN_WRONG_ON", "3060")
    assert envbuilder.create(project=provable.project, packages=["colorama"]).failed


def test_a_pass_speaks_only_for_gpus_that_it_ran_on_under_that_driver():
    chance = random.Random(0)

    def some_hardware():
        gpus = frozenset(chance.sample("abc", chance.randint(0, 3)))
        return Hardware(gpus, chance.choice(["550.1", "580.2"]), "12.4") if gpus else CPU

    for _ in range(300):
        there, here = some_hardware(), some_hardware()
        is_same_driver = there.driver == here.driver
        assert Proof(there, True, []).speaks_for(here) == (is_same_driver and here.gpus <= there.gpus)
        assert Proof(there, False, []).speaks_for(here) == (is_same_driver and here.gpus >= there.gpus)
