"""Name the line of a wrong value, in formats whose parsers keep no lines."""

from collections.abc import Callable
from typing import TypeVar

from envbuilder.model.errors import InputError

LONGEST_SEARCHED = 100  # characters of a value by which its line is looked for

# Gives "FILE:LINE" for the keys that lead to a value.
Locator = Callable[..., str]
T = TypeVar("T")


def parse_located(parse: Callable[[str, str], T], text: str, at: Locator, *keys: str) -> T:
    """Return `parse(text, where)` for a value that stands under `keys`.

    The line is looked for only if the value is refused, since a search for each item of a list takes quadratic time.
    """
    try:
        return parse(text, "")
    except InputError:
        return parse(text, at(*keys, text[:LONGEST_SEARCHED]))
