"""Commands that answer at once load no heavy library."""

import re
import sys

import pytest

from tests.support.user import User, clean_variables

HEAVY = {"conda_lock", "rattler", "rich", "jinja2", "requests", "tomlkit"}


@pytest.mark.parametrize("arguments", [["plan"], ["detect"], ["check", "--tf", "2.10"], ["--help"]], ids=" ".join)
def test_a_light_command_loads_no_heavy_library(tmp_path, arguments):
    user = User(tmp_path, clean_variables(), [sys.executable, "-X", "importtime", "-m", "envbuilder"])
    loaded = set(re.findall(r"(?m)^import time:.*\| +(\w+)", user(*arguments).err))
    assert "click" in loaded and loaded & HEAVY == set()
