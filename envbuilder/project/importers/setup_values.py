"""Work out the values in a setup.py from its syntax tree. Nothing in it is run."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_MOST_STEPS = 100_000  # names that refer to each other can double a value at every line
_LONGEST_TEXT = 100_000
_LIST_FILE_ENDINGS = (".txt", ".in", ".pip")
_ADDING_METHODS = ("append", "extend")
_OTHER_CHANGES = ("insert", "remove", "pop", "update", "clear", "setdefault")
_BRANCHING = (ast.If, ast.For, ast.While, ast.Match)


class UnknownValueError(Exception):
    """Only running the file would give the value."""

    def __init__(self, node: ast.AST) -> None:
        self.line: int = getattr(node, "lineno", 1)


class Text(NamedTuple):
    text: str
    line: int


class LinesOf(NamedTuple):
    """The lines of a requirements file that the code reads."""

    name: str  # relative to the setup.py
    line: int


# A table's values stay nodes, so that one which is never needed cannot stop the import.
Value = Text | LinesOf | list["Value"] | dict[str, ast.expr]


class _Step(NamedTuple):
    """A statement that gives a name a value, or changes that."""

    node: ast.stmt
    value: ast.expr
    action: str  # "set", "append", "extend", or "other"
    is_conditional: bool
    key: ast.expr | None = None  # for NAME[key] = value


class Values:
    """The values of the expressions in one file. Names are looked up in the whole file, whatever their scope."""

    def __init__(self, tree: ast.Module, folder: Path) -> None:
        self._folder = folder
        self._steps: dict[str, list[_Step]] = {}
        self._functions = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        self._open_names: list[str] = []
        self._count = 0
        self._gather(tree, is_conditional=False)

    def of(self, node: ast.expr) -> Value:
        """Return an expression's value. Code that names one requirements file is taken to read its lines."""
        self._count += 1
        if self._count > _MOST_STEPS:
            raise UnknownValueError(node)
        match node:
            case ast.Constant(value=str(text)):
                return Text(text, node.lineno)
            case ast.Constant(value=None):
                return []
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return [self.of(item) for item in items]
            case ast.Starred(value=inner) | ast.FormattedValue(value=inner):
                return self.of(inner)
            case ast.Name():
                return self._of_name(node)
            case ast.JoinedStr(values=parts):
                return self._text("".join(self.text_of(part) for part in parts), node)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return self._sum(self.of(left), self.of(right), node)
            case ast.Dict() | ast.Call(func=ast.Name(id="dict"), args=[]):
                return self.table_of(node)
            case ast.Subscript(value=table, slice=ast.Constant(value=str(key))):
                if entry := self.table_of(table).get(key):
                    return self.of(entry)
            case ast.Call(func=ast.Name(id="list" | "tuple" | "sorted" | "set"), args=[inner]):
                return self.of(inner)
            case ast.IfExp():
                raise UnknownValueError(node)
        return self._lines_read_by(node) or self._of_call(node)

    def text_of(self, node: ast.expr) -> str:
        value = self.of(node)
        if not isinstance(value, Text):
            raise UnknownValueError(node)
        return value.text

    def table_of(self, node: ast.expr) -> dict[str, ast.expr]:
        """Return the entries of a dict, or the keyword arguments of a call."""
        if isinstance(node, ast.Dict):
            keys = [self.text_of(key) if key else None for key in node.keys]  # None stands before **more
            pairs = list(zip(keys, node.values, strict=True))
        elif isinstance(node, ast.Call) and not node.args:
            pairs = [(keyword.arg, keyword.value) for keyword in node.keywords]
        elif isinstance(value := self.of(node), dict):
            return value
        else:
            raise UnknownValueError(node)
        table: dict[str, ast.expr] = {}
        for key, entry in pairs:
            table |= self.table_of(entry) if key is None else {key: entry}
        return table

    def _text(self, text: str, node: ast.expr) -> Text:
        if len(text) > _LONGEST_TEXT:
            raise UnknownValueError(node)
        return Text(text, node.lineno)

    def _sum(self, left: Value, right: Value, node: ast.expr) -> Value:
        if isinstance(left, Text) and isinstance(right, Text):
            return self._text(left.text + right.text, node)
        return [left, right]

    def _of_name(self, node: ast.Name) -> Value:
        steps = self._steps.get(node.id, [])
        if node.id in self._open_names:  # as in `needed = needed + more`: the value so far
            steps = [step for step in steps if (step.node.end_lineno or 0) < node.lineno]
        if not steps or self._open_names.count(node.id) > len(self._steps.get(node.id, [])):
            raise UnknownValueError(node)
        self._open_names.append(node.id)
        try:
            value: Value = []
            for step in steps:
                value = self._after(step, value)
            return value
        finally:
            self._open_names.pop()

    def _after(self, step: _Step, before: Value) -> Value:
        """Return a name's value after a step. One under a condition counts only if it reads a requirements file."""
        if step.key is not None and isinstance(before, dict):
            # The entry itself stands for a conditional one, since it has no value that can be worked out.
            unknown = ast.Name(id="", lineno=step.node.lineno)
            return before | {self.text_of(step.key): unknown if step.is_conditional else step.value}
        if step.action == "other":
            raise UnknownValueError(step.node)
        value = self._lines_read_by(step.value) if step.is_conditional else self.of(step.value)
        if value is None:
            raise UnknownValueError(step.node)
        return value if step.action == "set" else self._sum(before, value, step.value)

    def _of_call(self, node: ast.expr) -> Value:
        """Return the value of a split text, or of a function of the file that has one `return`."""
        match node:
            case ast.Call(func=ast.Attribute(value=inner, attr="splitlines" | "strip"), args=[]):
                return self.of(inner)
            case ast.Call(func=ast.Attribute(value=inner, attr="split"), args=[ast.Constant(value="\n")]):
                return self.of(inner)
            case ast.Call(func=ast.Attribute(value=inner, attr="split"), args=[]):
                return [Text(word, node.lineno) for word in self.text_of(inner).split()]
            case ast.Call(func=ast.Name(id=name), args=[], keywords=[]) if name in self._functions:
                returns = [each for each in ast.walk(self._functions[name]) if isinstance(each, ast.Return)]
                if len(returns) == 1 and returns[0].value:
                    return self.of(returns[0].value)
        raise UnknownValueError(node)

    def _lines_read_by(self, node: ast.expr) -> LinesOf | None:
        """Return the one requirements file that an expression names, itself or through the names that it uses."""
        level: list[ast.AST] = [node]
        seen: set[str] = set()
        texts: set[str] = set()
        while level:
            nodes = [inner for outer in level for inner in ast.walk(outer)]
            texts |= {each.value for each in nodes if isinstance(each, ast.Constant) and isinstance(each.value, str)}
            if files := self._files_among(texts):
                return LinesOf(files[0], node.lineno) if len(files) == 1 else None
            names = {each.id for each in nodes if isinstance(each, ast.Name)} - seen
            seen |= names
            level = [step.value for name in names for step in self._steps_before(name, node.lineno)]
            level += [self._functions[name] for name in names if name in self._functions]
        return None

    def _steps_before(self, name: str, line: int) -> list[_Step]:
        """Return the last step on a name before a line, as a file's `f` is used again and again; else all of them."""
        steps = self._steps.get(name, [])
        return [step for step in steps if step.node.lineno <= line][-1:] or steps

    def _files_among(self, texts: set[str]) -> list[str]:
        """Return the requirements files that these texts name, alone or as a folder and a file."""
        names = sorted(text for text in texts if text.endswith(_LIST_FILE_ENDINGS))
        folders = sorted(text for text in texts if text.isidentifier() and os.path.isdir(self._folder / text))
        found = []
        for name in names:
            paths = [*(f"{folder}/{name}" for folder in folders), name.lstrip("/")]
            found += [path for path in paths if os.path.isfile(self._folder / path)][:1]
        return found

    def _gather(self, parent: ast.AST, is_conditional: bool) -> None:
        """Record the steps under a node. Those that handle an exception are a fallback, and are passed over."""
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.stmt):
                for name, step in _steps_in(node, is_conditional):
                    self._steps.setdefault(name, []).append(step)
            if isinstance(node, ast.stmt | ast.match_case):
                branches = isinstance(node, _BRANCHING) and not _is_main_guard(node)
                self._gather(node, is_conditional or branches)


def _steps_in(node: ast.stmt, is_conditional: bool) -> Iterator[tuple[str, _Step]]:
    """Yield each name that a statement sets or changes, with the step."""
    match node:
        case ast.Assign(targets=targets, value=value):
            for target in targets:
                if isinstance(target, ast.Name):
                    yield target.id, _Step(node, value, "set", is_conditional)
                elif isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name):
                    yield target.value.id, _Step(node, value, "other", is_conditional, key=target.slice)
        case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
            yield name, _Step(node, value, "set", is_conditional)
        case ast.AugAssign(target=ast.Name(id=name), op=operator, value=value):
            yield name, _Step(node, value, "extend" if isinstance(operator, ast.Add) else "other", is_conditional)
        case ast.For(target=ast.Name(id=name), iter=value):
            yield name, _Step(node, value, "other", is_conditional)
        case ast.With(items=items):
            for item in items:
                if isinstance(item.optional_vars, ast.Name):
                    yield item.optional_vars.id, _Step(node, item.context_expr, "other", is_conditional)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=changed, attr=method), args=[value, *_])):
            if isinstance(changed, ast.Name) and method in (*_ADDING_METHODS, *_OTHER_CHANGES):
                yield changed.id, _Step(node, value, method if method in _ADDING_METHODS else "other", is_conditional)
            elif isinstance(changed, ast.Subscript) and isinstance(changed.value, ast.Name):
                yield changed.value.id, _Step(node, value, "other", is_conditional=True, key=changed.slice)


def _is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
