"""doctor on a pasted text."""

from pathlib import Path

import pytest

from tests.support.files import write_files


@pytest.fixture
def diagnose(cli):
    def call(text, status=None):
        write_files(Path(), {"log": text})
        return cli("doctor", "--log", "log", "--json", status=status)

    return call
