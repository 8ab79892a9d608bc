"""How a child's answers are printed and read. Children may run in an old Python of the user's, from 3.7."""

from __future__ import annotations

import json
from typing import Any

from envbuilder.machine import probe


def answer(document: dict[str, Any]) -> None:
    """Print the answer so far. A later one replaces it."""
    print("\n" + probe.MARK + json.dumps(document), flush=True)


def last_answer(output: str) -> dict[str, Any]:
    """Return the last whole answer among what a child printed; empty if there is none."""
    return probe.last_reading(output) or {}
