"""Version ranges are compared as the versions in them would be."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from envbuilder.model.specifiers import implies, overlap
from tests.support.properties import share_of_examples

VERSIONS = ["".join(parts) for parts in itertools.product("12", (".0", ".1", ".1.5"), ("", ".post1"))]
CLAUSES = ["".join(parts) for parts in itertools.product(["<", "<=", ">", ">=", "==", "!=", "~="], VERSIONS)]
specifiers = st.lists(st.sampled_from(CLAUSES), min_size=1, max_size=2).map(",".join)


def versions_in(specifier):
    return set(SpecifierSet(specifier).filter(VERSIONS))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("<2", ">=2", False), ("<=2", ">=2", True), (">1.5", "<1.6", True), ("==2.15.*", ">=3", False), ("", ">=2", True)],
)
def test_overlap_at_the_edges(first, second, expected):
    assert overlap(first, second) == expected


@share_of_examples(3)
@given(specifiers, specifiers)
def test_ranges_that_share_a_version_overlap(first, second):
    assert overlap(first, second) or not versions_in(first) & versions_in(second)


@share_of_examples(3)
@given(specifiers, specifiers)
def test_a_range_implies_only_one_that_holds_all_its_versions(first, second):
    assert versions_in(first) <= versions_in(second) or not implies(first, second)
