"""Read the arguments of `setup()` in a setup.py, without running it."""

import ast
import contextlib
import os
import warnings

from envbuilder.model.errors import InputError
from envbuilder.model.requirements import UserRequirement, narrowed
from envbuilder.model.specifiers import normalise
from envbuilder.project.importers import setup_cfg
from envbuilder.project.importers.imported import DependencyFile, ImportedRequirements
from envbuilder.project.importers.lines import parse_python_range
from envbuilder.project.importers.own_extras import expand_own_extras
from envbuilder.project.importers.requirements_txt import RequirementsReader, without_comment
from envbuilder.project.importers.setup_values import LinesOf, Text, UnknownValueError, Value, Values
from envbuilder.system.textio import read_text, refuse_conflicts

_HINT = "envbuilder never runs it; import a requirements file, or `envbuilder add -e .`, which builds the package"


def read_setup_py(file: DependencyFile) -> ImportedRequirements:
    """Read install_requires, python_requires and the extras. What it leaves out comes from setup.cfg."""
    tree = _parse(file)
    call = _setup_call(tree, file)
    imported = _read_setup_cfg_beside(file)
    try:
        _SetupReader(file, Values(tree, file.path.parent), imported).read(call)
    except UnknownValueError as unknown:
        problem = "only running the file would tell what it requires"
        raise InputError(problem, where=f"{file.path}:{unknown.line}", hint=_HINT) from None
    except RecursionError:
        raise InputError("its values refer to each other without end", where=f"{file.path}:{call.lineno}") from None
    expand_own_extras(imported)
    return imported


def _parse(file: DependencyFile) -> ast.Module:
    refuse_conflicts(file.text, str(file.path))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about old escapes in its strings
            return ast.parse(file.text)
    except SyntaxError as error:
        raise InputError(f"not valid Python 3: {error.msg}", where=f"{file.path}:{error.lineno or 1}") from None
    except (ValueError, RecursionError, MemoryError):
        raise InputError("not valid Python 3", where=f"{file.path}:1") from None


def _setup_call(tree: ast.Module, file: DependencyFile) -> ast.Call:
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name(id="setup") | ast.Attribute(attr="setup"), args=[]):
                return node
    raise InputError("it has no call of setup()", where=f"{file.path}:1", hint=_HINT)


def _read_setup_cfg_beside(file: DependencyFile) -> ImportedRequirements:
    path = file.path.with_name(setup_cfg.FILE_NAME)
    if not os.path.isfile(path):
        return ImportedRequirements()
    imported = setup_cfg.read_setup_cfg(file._replace(path=path, text=read_text(path)))
    if imported.pip:
        imported.included.append(path)
    return imported


class _SetupReader:
    def __init__(self, file: DependencyFile, values: Values, imported: ImportedRequirements) -> None:
        self._file, self._values, self._imported = file, values, imported
        self._reader = RequirementsReader(imported, file.root)

    def read(self, call: ast.Call) -> None:
        arguments = self._values.table_of(call)
        if node := arguments.get("name"):
            with contextlib.suppress(UnknownValueError):
                self._imported.name = normalise(self._values.text_of(node))
        if node := arguments.get("install_requires"):
            self._imported.pip = self._requirements(node)
        if node := arguments.get("python_requires"):
            self._imported.python = parse_python_range(self._values.text_of(node), self._at(node.lineno))
        if node := arguments.get("extras_require"):
            try:
                extras = self._values.table_of(node)
            except UnknownValueError:
                self._imported.optional["extras_require"] = []
            else:
                self._read_extras(extras)

    def _read_extras(self, extras: dict[str, ast.expr]) -> None:
        """Read the extras that can be known. One named `:MARKER` is the old way to write a condition."""
        for name, node in extras.items():
            if name.startswith(":"):
                self._imported.pip += [narrowed(each, marker=name[1:]) for each in self._requirements(node)]
                continue
            self._imported.optional[name] = []
            with contextlib.suppress(UnknownValueError, InputError):
                self._imported.optional[name] = self._requirements(node)

    def _requirements(self, node: ast.expr) -> list[UserRequirement]:
        found: list[UserRequirement] = []
        self._add(self._values.of(node), node, found)
        return list(dict.fromkeys(found))

    def _add(self, value: Value, node: ast.expr, into: list[UserRequirement]) -> None:
        folder = self._file.path.parent
        if isinstance(value, Text):
            for line in value.text.split("\n"):
                self._reader.read_line(without_comment(line), self._at(value.line), folder, into)
        elif isinstance(value, LinesOf):
            self._reader.read_included(value.name, self._at(value.line), folder, into)
        elif isinstance(value, list):
            for item in value:
                self._add(item, node, into)
        else:
            raise UnknownValueError(node)

    def _at(self, line: int) -> str:
        return f"{self._file.path}:{line}"
