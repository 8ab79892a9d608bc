"""Parse TOML, JSON and YAML within stated limits, or say on which line the text is wrong."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError, MergeConflictError, TooLargeError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

if TYPE_CHECKING:
    import yaml

MAX_DEPTH = 50
MAX_NODES = 1_000_000

_CONFLICT_MARKER = r"^(<{7}|>{7})( |$)"
_KEY_PART = r"[^=\n#.]*"
_OVERLONG_DOTTED_KEY = rf"^{_KEY_PART}(?:\.{_KEY_PART}){{{MAX_DEPTH * 4}}}"


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def locate(text: str, where: str, *words: str) -> str:
    """Return `where:LINE` for the last of `words`, each looked for from the line of the one before."""
    position = None
    line_start = 0
    for word in words:
        outside_comments = rf"^[^#\n]*?(?<![\w-])(?P<word>{re.escape(word)})(?![\w-])"
        pattern = re.compile(outside_comments, re.IGNORECASE | re.MULTILINE)
        if found := pattern.search(text, line_start):
            position = found.start("word")
            line_start = text.rfind("\n", 0, position) + 1
    if position is None:
        return where
    return f"{where}:{_line_at(text, position)}"


def refuse_conflicts(text: str, where: str) -> None:
    """Raise if `text` holds the markers of a merge conflict."""
    if found := re.search(_CONFLICT_MARKER, text, re.MULTILINE):
        place = f"{where}:{_line_at(text, found.start())}"
        raise MergeConflictError("unresolved merge conflict", where=place, hint="keep one side of the conflict")


def _too_deep(where: str) -> TooLargeError:
    return TooLargeError(f"nested deeper than the limit of {MAX_DEPTH} levels", where=where)


def _refuse_deep_nesting(document: object, where: str) -> None:
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        below: list[object] = []
        for value in level:
            if isinstance(value, dict):
                below += value.values()
            elif isinstance(value, list):
                below += value
        if not below:
            return
        level = below
    raise _too_deep(where)


def parse_toml(text: str, where: str) -> Json:
    """Parse TOML. Floats stay the text that was typed: `python = 3.10` is not 3.1."""
    refuse_conflicts(text, where)
    if re.search(_OVERLONG_DOTTED_KEY, text, re.MULTILINE):
        raise _too_deep(where)  # tomllib takes quadratic time over such a key
    try:
        document = tomllib.loads(text, parse_float=str)
    except RecursionError:
        raise _too_deep(where) from None
    except ValueError as error:
        stated = re.search(r"at line (?P<line>\d+)", str(error))
        line = stated["line"] if stated else _line_at(text, len(text))
        hint = 'text and versions go in straight quotes, as in driver = "535.104.05"'
        raise InputError(f"not valid TOML: {error}", where=f"{where}:{line}", hint=hint) from None
    _refuse_deep_nesting(document, where)
    return document


def package_toml(path: Path) -> Json:
    """Read one of envbuilder's own data files, which need no limits."""
    return tomllib.loads(path.read_text(encoding="utf-8"))


def parse_json(text: str, where: str, first_line: int = 1) -> Any:
    """Parse JSON that starts at `first_line` of its file. Floats stay the text that was typed."""
    refuse_conflicts(text, where)
    try:
        document = json.loads(text, parse_float=str)
    except RecursionError:
        raise _too_deep(where) from None
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg}", where=f"{where}:{first_line + error.lineno - 1}") from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}", where=where) from None
    _refuse_deep_nesting(document, where)
    return document


def parse_yaml(text: str, where: str) -> Any:
    """Parse YAML. Every scalar stays text, and aliases count at their expanded size."""
    import yaml

    refuse_conflicts(text, where)
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        _refuse_oversized_yaml(yaml.parse(text, Loader=loader), where)
        document = yaml.load(text, Loader=loader)
    except yaml.MarkedYAMLError as error:
        place = f"{where}:{error.problem_mark.line + 1}" if error.problem_mark else where
        raise InputError(f"not valid YAML: {error.problem}", where=place) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}", where=where) from None
    _refuse_deep_nesting(document, where)
    return document


def _refuse_oversized_yaml(events: Iterable[yaml.Event], where: str) -> None:
    """Count a document's depth and values from its events, before anything is built from them."""
    import yaml

    anchor_sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []  # each one's anchor, and the count at its start
    count = 0
    for event in events:
        if isinstance(event, yaml.AliasEvent):
            count += anchor_sizes.get(event.anchor, MAX_NODES)
        else:
            count += 1

        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, count_at_start = open_collections.pop()
            anchor_sizes[anchor] = count - count_at_start
        elif isinstance(event, yaml.ScalarEvent):
            anchor_sizes[event.anchor] = 1

        line = event.start_mark.line + 1 if event.start_mark else 1
        if len(open_collections) > MAX_DEPTH:
            raise _too_deep(f"{where}:{line}")
        if count > MAX_NODES:
            problem = f"an alias is undefined, or the file expands past the limit of {MAX_NODES:,} values"
            raise TooLargeError(problem, where=f"{where}:{line}")
