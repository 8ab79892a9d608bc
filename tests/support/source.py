"""The repository's Python source, parsed."""

import ast
import functools
from typing import NamedTuple

from tests.support.user import ROOT


@functools.cache
def paths_in(package):
    """The file of each module of a top-level package, by its dotted name."""
    paths = sorted((ROOT / package).rglob("*.py"))
    return {".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path for path in paths}


@functools.cache
def modules_in(package):
    """The syntax tree of each module of a top-level package, by its dotted name."""
    return {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in paths_in(package).items()}


class Import(NamedTuple):
    importer: str
    module: str
    is_deferred: bool  # it stands in a function, or under TYPE_CHECKING

    @property
    def is_ours(self):
        return self.module.partition(".")[0] == "envbuilder"


def imports_in(node, importer, is_deferred=False):
    """Every import below `node`. `from package import module` counts as an import of that module."""
    if isinstance(node, ast.Import):
        yield from (Import(importer, alias.name, is_deferred) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert node.level == 0, f"{importer} has a relative import"
        for name in (f"{node.module}.{alias.name}" for alias in node.names):
            yield Import(importer, name if name in paths_in("envbuilder") else node.module, is_deferred)
    elif not isinstance(node, ast.expr):
        is_for_types = isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)
        is_deferred = is_deferred or is_for_types or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        for child in ast.iter_child_nodes(node):
            yield from imports_in(child, importer, is_deferred)
