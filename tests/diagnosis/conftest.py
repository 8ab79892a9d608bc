"""doctor on a pasted text."""

from pathlib import Path

import pytest

from tests.support.files import write_files


@pytest.fixture
def diagnose(cli):
    def call(text, status=None):
        write_files(Path(), {"log": text})
        result = cli("doctor", "--log", "log", "--json", status=status)
        assert result.status == (1 if result.codes("error") else 0), result.text
        return result

    return call
