"""The locks under locks/, which anyone may install from a clone."""

import pytest

from tests.support.user import ROOT

NAMES = ["kepler", "pascal", "turing-old-driver", "ampere", "hopper"]


@pytest.fixture(autouse=True)
def in_the_checkout(own_home, monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.mark.parametrize("name", NAMES)
def test_it_is_fresh(cli, name):
    assert cli("lock", name, "--check", "--json").codes("error", "warning") == []


@pytest.mark.parametrize("name", NAMES)
def test_it_names_no_registry(name):
    assert "://" not in (ROOT / "locks" / name / "conda-lock.yml").read_text(encoding="utf-8")


def test_the_oldest_suits_its_machine(cli):
    assert (
        cli("check", "locks/kepler/conda-lock.yml", "--gpu", "K80", "--driver", "470.82", "--json").codes("error") == []
    )
