"""The source raises typed errors, and makes only findings that `explain` knows."""

import ast

from envbuilder.model.codes import CODES
from tests.support.source import MODULES

NODES = [(name, node) for name, tree in MODULES.items() for node in ast.walk(tree)]


def calls_of(function):
    return [
        (name, node) for name, node in NODES if isinstance(node, ast.Call) and getattr(node.func, "id", "") == function
    ]


def test_no_error_is_made_without_a_type_of_its_own():
    assert [name for name, _ in calls_of("EnvbuilderError")] == []


def test_no_error_is_told_apart_by_its_words():
    assert [name for name, node in NODES if isinstance(node, ast.Compare) and "str(error)" in ast.unparse(node)] == []


def test_every_findings_code_is_explained():
    used = {
        call.args[0].value for _, call in calls_of("finding") if call.args and isinstance(call.args[0], ast.Constant)
    }
    assert len(used) > 50 and used - set(CODES) == set()
