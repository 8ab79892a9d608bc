"""GPUs by the names that people type."""

import pytest

from envbuilder.machine import names
from envbuilder.model.errors import InputError
from envbuilder.model.versions import show


@pytest.mark.parametrize(
    ("typed", "capability"),
    [
        *[("RTx 2070", "7.5"), ("GeForce 960M", "5.0"), ("GTX 3060", "8.6"), ("a100", "8.0"), ("sm_86", "8.6")],
        *[("NVIDIA A100-SXM4-80GB", "8.0"), ("RTX4060", "8.9"), ("GTX 1050Ti", "6.1"), ("GTX 1070 8GB", "6.1")],
        *[("RTX 2080 Super max-Q", "7.5"), ("Titan V", "7.0"), ("A100-SXM4-40GB-MIG-1g.5gb", "8.0"), ("12.0", "12.0")],
        *[("GeForce GT 730 (3.5)", "3.5"), ("RTX A1000", "8.6"), ("RTX 5000 Ada", "8.9"), ("quadro rtx 5000", "7.5")],
    ],
)
def test_a_name_gives_its_capability(typed, capability):
    assert show(names.parse_gpu(typed).capability) == capability


@pytest.mark.parametrize("typed", ["RTX 5000", "GTX 860M", "TITAN X", "GeForce", "Radeon RX 580", "", "0.0"])
def test_a_doubtful_name_is_never_guessed(typed):
    with pytest.raises(InputError):
        names.parse_gpu(typed)


def test_every_known_name_matches_its_own_capability():
    for name, capability in names.known_gpus():
        assert capability in [found for _, found in names.matches(f"NVIDIA {name}")], name


def test_few_known_names_stand_for_several_capabilities():
    assert sum(names.capability_of(name) is None for name, _ in names.known_gpus()) < 50
