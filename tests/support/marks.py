"""Leave variants of a test to `make test-slow`, while `make test` runs the others."""

import pytest


def first_by_default(count, values):
    """Parameters of which all but the first `count` are slow."""
    return [
        value if place < count else pytest.param(value, marks=pytest.mark.slow) for place, value in enumerate(values)
    ]
