"""Decide the selectors by which a line of a conda file is meant for some systems only."""

import ast

from envbuilder.model.kinds import Platform

_TRUE_ON: dict[Platform, set[str]] = {
    "linux-64": {"linux", "linux64", "unix", "x86", "x86_64"},
    "win-64": {"win", "win64", "x86", "x86_64"},
}
_NEVER_TRUE = {"osx", "osx64", "arm64", "aarch64", "ppc64le", "s390x", "armv6l", "armv7l", "linux32", "win32"}
_WORDS = _NEVER_TRUE.union(*_TRUE_ON.values())
_LONGEST = 200


def selects(expression: str, platform: Platform) -> bool | None:
    """Return whether a selector such as `linux or osx` holds; None if the text is no selector for systems."""
    try:
        tree = ast.parse(expression[:_LONGEST].strip(), mode="eval")
    except (SyntaxError, ValueError):
        return None
    return _value(tree.body, _TRUE_ON[platform])


def _value(node: ast.expr, true_words: set[str]) -> bool | None:
    match node:
        case ast.Name(id=word) if word in _WORDS:
            return word in true_words
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            value = _value(operand, true_words)
            return None if value is None else not value
        case ast.BoolOp(op=operator, values=operands):
            values = [_value(operand, true_words) for operand in operands]
            if None in values:
                return None
            return all(values) if isinstance(operator, ast.And) else any(values)
    return None
