"""Version ranges are compared as the versions in them would be."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from envbuilder.model.kinds import FRAMEWORKS
from envbuilder.model.specifiers import Bound, bound_of, holds, implies, overlap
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


def test_every_requirement_in_the_catalogue_is_read_as_packaging_reads_it(catalog):
    sections = [catalog.of(framework) for framework in FRAMEWORKS]
    texts = {text for each in sections for build in each.builds if build.source == "pypi" for text in build.requires}
    texts |= {pin.requirement for each in sections for pin in each.side_pins} | {"tensorflow[and-cuda]==2.20.0"}
    assert len(texts) > 100
    for text in texts:
        parsed = Requirement(text)
        assert bound_of(text) == Bound(canonicalize_name(parsed.name), str(parsed.specifier), str(parsed.marker or ""))


@pytest.mark.parametrize(
    "text", ["six=1", "six>=", "six==1.*.2", "six~=1", "six>=1.*", "six>=1,,<2", "six (>=1", "six>=1)"]
)
def test_a_requirement_that_packaging_refuses_is_refused(text):
    with pytest.raises(ValueError):
        bound_of(text)


@pytest.mark.parametrize("extra", ["", "and-cuda", "cuda"])
def test_an_extras_marker_holds_as_packaging_says(extra):
    marker = 'extra == "and-cuda"'
    assert holds(marker, "linux-64", (3, 11), extra) == Marker(marker).evaluate({"extra": extra})


@pytest.mark.parametrize("python", [(3, 9), (3, 11, 7), (3, 12), (3, 13)])
@pytest.mark.parametrize("marker", ['python_version < "3.12"', 'python_version >= "3.12"'])
def test_a_marker_on_python_holds_as_packaging_says(marker, python):
    assert holds(marker, "linux-64", python) == Marker(marker).evaluate({"python_version": "{}.{}".format(*python)})
