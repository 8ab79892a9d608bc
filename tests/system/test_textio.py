"""Text files as people save them, and files that are built to exhaust a parser."""

import io

import pytest

from envbuilder.model.errors import InputError, TooLargeError
from envbuilder.system import textio

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
EXCESSIVE = {
    "yaml aliases": (textio.parse_yaml, BOMB),
    "yaml loop": (textio.parse_yaml, "&a [*a]"),
    "yaml depth": (textio.parse_yaml, "[" * 500 + "]" * 500),
    "json depth": (textio.parse_json, "[" * 100_000),
    "toml depth": (textio.parse_toml, "a = " + "[" * 100_000),
    "toml key": (textio.parse_toml, "a." * 100_000 + "a = 1"),
}


@pytest.mark.parametrize("name", EXCESSIVE)
def test_a_document_beyond_the_limits_is_refused(name):
    parse, text = EXCESSIVE[name]
    with pytest.raises(TooLargeError):
        parse(text, "file")


def test_yaml_that_is_too_deep_for_the_library_itself_is_refused():
    with pytest.raises(InputError, match=r"limit|maximum nesting"):
        textio.parse_yaml("[" * 100_000, "file")


def test_a_file_beyond_the_size_limit_is_refused():
    with pytest.raises(TooLargeError):
        textio.read_limited(io.BytesIO(b" " * (textio.MAX_BYTES + 1)), "file")
