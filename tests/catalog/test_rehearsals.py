"""The record of rehearsals is whole, and agrees with the rules."""

import pytest

from envbuilder.catalog.rehearsals import read_rehearsals, write_rehearsals
from envbuilder.frameworks.tensorflow.catalog import PACKAGED_REHEARSALS
from tests.support.catalogs import with_rehearsals
from tools.rehearse import unsettled
from tools.trials import every_trial


def test_the_record_is_written_as_it_was_read(tmp_path):
    write_rehearsals(tmp_path / "copy.json", read_rehearsals(PACKAGED_REHEARSALS))
    assert (tmp_path / "copy.json").read_bytes() == PACKAGED_REHEARSALS.read_bytes()


@pytest.mark.slow
def test_every_trial_has_a_rehearsal_that_agrees_with_the_rules(catalog):
    trials = every_trial(with_rehearsals(catalog, []))
    assert list(map(str, unsettled(trials))) == []
    assert len(trials) == len(read_rehearsals(PACKAGED_REHEARSALS))
