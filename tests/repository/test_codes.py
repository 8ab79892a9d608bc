"""The source raises typed errors, and makes only findings that `explain` knows."""

import ast

import pytest

from envbuilder.model.codes import CODES
from tests.support.source import modules_in


@pytest.fixture(scope="module")
def nodes():
    """Every call and comparison in the source, with the name of its module."""
    every = ((name, node) for name, tree in modules_in("envbuilder").items() for node in ast.walk(tree))
    return [(name, node) for name, node in every if isinstance(node, ast.Call | ast.Compare)]


def is_call_of(function, node):
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == function


def test_no_error_is_made_without_a_type_of_its_own(nodes):
    assert [name for name, node in nodes if is_call_of("EnvbuilderError", node)] == []


def test_no_error_is_told_apart_by_its_words(nodes):
    assert [name for name, node in nodes if isinstance(node, ast.Compare) and "str(error)" in ast.unparse(node)] == []


def test_every_findings_code_is_explained(nodes):
    codes = [node.args[0] for _, node in nodes if is_call_of("finding", node)]
    used = {code.value for code in codes if isinstance(code, ast.Constant)}
    assert len(used) > 50 and used - set(CODES) == set()
