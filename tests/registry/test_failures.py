"""Reading a solver's account of a conflict."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuilder.model.specifiers import satisfies
from envbuilder.registry.failures import dependencies_in, explanation_in, failed_to_build, names_in

FAILED_BUILD = """Failed to download and build `absl-py==0.9.0`
  cause: The build backend returned an error
         ImportError: cannot import numpy or tensorflow

hint: `absl-py` (v0.9.0) was included because `model` (v1.0) depends on `absl-py`
hint: Build failures usually indicate a problem with the package or pandas
"""


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("Because a==1 depends on tensorflow==2.12.1 and you require a==1, we", {"tensorflow": ["==2.12.1"]}),
        ("a>=1 depends on\n  tensorflow>=2.20.0,<2.21.dev0.\nAnd", {"tensorflow": [">=2.20.0,<2.21.dev0"]}),
        ("a==1 depends on b<2 and c>1, we can", {"b": ["<2"], "c": [">1"]}),
        ("a==1 depends on b<2 and c==1 depends on b>=2, we", {"b": ["<2", ">=2"]}),
        ("all versions of a depend on b[extra]==2.3.*.", {"b": ["==2.3.*"]}),
        ("a depends on b{sys_platform != 'darwin'}<2 and", {"b": ["<2"]}),
        ("a depends on b{python_full_version < '3.11'}<2 and", {"b": [""]}),
        ("a depends on one of:\n  b<2\n  b>3", {"b": [""]}),
        ("a depends on b<0, which does not allow any versions", {"b": [""]}),
    ],
)
def test_the_ranges_that_packages_depend_on_are_read(said, expected):
    assert dependencies_in(said) == expected


@given(st.lists(st.sampled_from(["a depends on ", "b", "-c", ">=", "==", "<", "1", ".", ".*", ",", " and ", "rc1"])))
def test_whatever_is_read_as_a_range_is_one(parts):
    for ranges in dependencies_in("".join(parts)).values():
        assert all(satisfies("1", each) in (True, False) for each in ranges)


def test_a_failed_build_blames_the_package_and_what_brought_it_but_not_its_own_output():
    explanation = explanation_in(FAILED_BUILD)
    assert failed_to_build(explanation) == "absl-py"
    assert names_in(explanation) & {"absl-py", "model", "numpy", "tensorflow", "pandas"} == {"absl-py", "model"}
