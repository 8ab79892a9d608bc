"""Leave the variants of a test to `make test-slow`, while `make test` runs one of them."""

import pytest


def slowly(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]
