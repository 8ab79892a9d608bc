"""The tests keep their own rules."""

import ast

import pytest

from tests.support.source import imports_in, modules_in


@pytest.fixture(scope="module")
def modules():
    return modules_in("tests")


def test_of_the_tests_only_the_support_package_is_imported(modules):
    imported = (found for name, tree in modules.items() for found in imports_in(tree, name))
    own = [found for found in imported if found.module.partition(".")[0] == "tests"]
    assert own and [found for found in own if not f"{found.module}.".startswith("tests.support.")] == []


def test_every_module_says_what_it_is_for(modules):
    assert [name for name, tree in modules.items() if tree.body and not ast.get_docstring(tree)] == []
