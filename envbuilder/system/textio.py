"""Read the files that people save, within stated limits, or say on which line they are wrong."""

from __future__ import annotations

import contextlib
import json
import re
import sys
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from envbuilder.model.errors import EncodingError, InputError, MergeConflictError, TooLargeError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 50
MAX_NODES = 1_000_000


def recognise(data: bytes, where: str) -> CharsetMatch:
    """The text in `data`, with its encoding."""
    from charset_normalizer import from_bytes

    match = from_bytes(data, preemptive_behaviour=False).best()
    if match is None:
        raise EncodingError("this is a binary file, not text", where=where, hint="give a plain text file")
    return match


def plain(text: str) -> str:
    """`text` with plain line ends and spaces."""
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")


def decode(data: bytes, where: str) -> str:
    """The plain text in `data`."""
    return plain(str(recognise(data, where)))


def decode_project_file(data: bytes, where: str) -> str:
    """The plain text of a manifest or a lock, which envbuilder also writes.

    These are UTF-8 and are decoded strictly, since a guess would change their checksums. One that was saved in
    another encoding is read like any other text, and `UserFile` does not write it back.
    """
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return plain(data.decode("utf-8-sig"))
    return decode(data, where)


def name_of(path: Path) -> str:
    """What to call a file in a message."""
    return "standard input" if str(path) == "-" else str(path)


def read_bytes(path: Path) -> bytes:
    """The file's bytes, within the limit. `-` is standard input."""
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as stream:
            return read_limited(stream, name_of(path))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", where=name_of(path)) from None


def read_limited(stream: IO[bytes], where: str) -> bytes:
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise TooLargeError(f"larger than the limit of {MAX_BYTES >> 20} MiB", where=where)
    return data


def read_text(path: Path) -> str:
    return decode(read_bytes(path), name_of(path))


def read_project_file(path: Path) -> str:
    return decode_project_file(read_bytes(path), name_of(path))


def refuse_conflicts(text: str, where: str) -> None:
    if found := re.search(r"^(<{7}|>{7})( |$)", text, re.MULTILINE):
        line = text.count("\n", 0, found.start()) + 1
        raise MergeConflictError(
            "unresolved merge conflict", where=f"{where}:{line}", hint="keep one side of the conflict"
        )


def _too_deep(where: str) -> TooLargeError:
    return TooLargeError(f"nested deeper than the limit of {MAX_DEPTH} levels", where=where)


def _within_depth(value: Any, where: str) -> Any:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for item in level
            if isinstance(item, dict | list)
            for child in (item.values() if isinstance(item, dict) else item)
        ]
        if not level:
            return value
    raise _too_deep(where)


def parse_toml(text: str, where: str) -> dict[str, Any]:
    """Floats stay the text that was typed: `python = 3.10` is not 3.1."""
    refuse_conflicts(text, where)
    if re.search(rf"^[^=\n#.]*(?:\.[^=\n#.]*){{{MAX_DEPTH * 4}}}", text, re.MULTILINE):
        raise _too_deep(where)  # tomllib takes quadratic time over a long dotted key
    try:
        document: dict[str, Any] = _within_depth(tomllib.loads(text, parse_float=str), where)
    except RecursionError:
        raise _too_deep(where) from None
    except ValueError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise InputError(
            f"not valid TOML: {error}",
            where=f"{where}:{line[1] if line else text.count(chr(10)) + 1}",
            hint='text and versions go in straight quotes, as in driver = "535.104.05"',
        ) from None
    return document


def parse_json(text: str, where: str, first_line: int = 1) -> Any:
    refuse_conflicts(text, where)
    try:
        return _within_depth(json.loads(text, parse_float=str), where)
    except RecursionError:
        raise _too_deep(where) from None
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg}", where=f"{where}:{first_line + error.lineno - 1}") from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}", where=where) from None


def parse_yaml(text: str, where: str) -> Any:
    """Every scalar stays text, and aliases count at their expanded size."""
    import yaml

    refuse_conflicts(text, where)
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        anchors: dict[str | None, int] = {}
        opened: list[tuple[str | None, int]] = []
        nodes = 0
        for event in yaml.parse(text, Loader=loader):
            nodes += anchors.get(event.anchor, MAX_NODES) if isinstance(event, yaml.AliasEvent) else 1
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, nodes))
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, start = opened.pop()
                anchors[anchor] = nodes - start
            elif isinstance(event, yaml.ScalarEvent):
                anchors[event.anchor] = 1
            line = event.start_mark.line + 1 if event.start_mark else 1
            if len(opened) > MAX_DEPTH:
                raise _too_deep(f"{where}:{line}")
            if nodes > MAX_NODES:
                raise TooLargeError(
                    f"an alias is undefined, or the file expands past the limit of {MAX_NODES:,} values",
                    where=f"{where}:{line}",
                )
        return _within_depth(yaml.load(text, Loader=loader), where)
    except yaml.MarkedYAMLError as error:
        place = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"not valid YAML: {error.problem}", where=where + place) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}", where=where) from None


def locate(text: str, where: str, *words: str) -> str:
    """`where:LINE` of the last of `words`, each looked for after the one before."""
    position = None
    for word in words:
        pattern = re.compile(rf"^[^#\n]*?(?<![\w-])({re.escape(word)})(?![\w-])", re.IGNORECASE | re.MULTILINE)
        if found := pattern.search(text, text.rfind("\n", 0, position or 0) + 1):
            position = found.start(1)
    return where if position is None else f"{where}:{text.count(chr(10), 0, position) + 1}"


def package_toml(path: Path) -> dict[str, Any]:
    """One of envbuilder's own data files."""
    return tomllib.loads(path.read_text(encoding="utf-8"))
