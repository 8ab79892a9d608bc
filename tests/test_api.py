"""The public Python API does what the commands do."""

import pytest

import envbuilder
from tests.support.simulator import AMPERE, WRONG_ON_AMPERE


@pytest.fixture
def on_ampere(provable, driver, monkeypatch):
    """Make this process that of a user with an RTX 3060, and give their project."""
    for name, value in (provable.variables | driver | AMPERE).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    return provable.project


def test_plan_gives_the_commands_json(cli):
    planned = envbuilder.plan(envbuilder.describe("RTX 3060", driver="550.54.14"))
    assert planned.to_json() == cli("plan", "--gpu", "RTX 3060", "--driver", "550.54.14", "--json").json


def test_detect_finds_the_gpu(on_ampere):
    assert envbuilder.detect().gpus[0].capability == (8, 6)


def test_create_installs_and_verifies(on_ampere):
    outcome = envbuilder.create(project=on_ampere, packages=["pandas"])
    assert (outcome.gpu_verified, outcome.failed, outcome.to_json()["changed"]) == (True, False, True)
    assert list(outcome.prefix.glob("lib/*/site-packages/pandas.py"))


@pytest.mark.slow
def test_a_failed_verification_is_an_outcome_and_no_exception(on_ampere, monkeypatch):
    monkeypatch.setenv(*next(iter(WRONG_ON_AMPERE.items())))
    assert envbuilder.create(project=on_ampere, packages=["colorama"]).failed
