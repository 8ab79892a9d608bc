"""What we quote for a language is the same text again when that language reads it."""

import shutil

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from envbuilder.system.templates import comment, yaml_text
from tests.support import shells
from tests.support.properties import awkward_text, share_of_examples

# tests/real brings fish and PowerShell, and tests/windows cmd, where this machine has none.
PRESENT = [program for program in ("sh", "bash", "fish", "pwsh") if shutil.which(program)]


@share_of_examples(3)
@given(awkward_text() | st.text("\0\r\x7f\xa0\ufeff a", max_size=3))
@example("yes")
@example("1.10")
@example("~")
def test_yaml_reads_a_value_back_whatever_its_comment_holds(text):
    assert yaml.safe_load(f"- {yaml_text(text)}  # {comment(text)}") == [text]


@pytest.mark.parametrize("program", PRESENT)
@share_of_examples(0.25)
@given(texts=st.lists(awkward_text(), min_size=8, max_size=8))
def test_a_shell_reads_an_activation_scripts_values_back(tmp_path_factory, program, texts):
    assert shells.read_back(texts, shutil.which(program), tmp_path_factory.mktemp("shell")) == texts
