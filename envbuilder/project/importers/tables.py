"""Read the values of another tool's TOML, JSON or YAML, and name the line of one that has the wrong type."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError
from envbuilder.project.locating import parse_located
from envbuilder.system.textio import locate, parse_toml

T = TypeVar("T")


class Table:
    """A table in a file. A missing key gives an empty value."""

    def __init__(self, values: object, path: Path, text: str, keys: tuple[str, ...] = ()) -> None:
        self.path, self._text, self._keys = path, text, keys
        if not isinstance(values, dict):
            raise InputError("expected a table", where=self.at())
        self.values: Json = values

    @classmethod
    def of_toml(cls, path: Path, text: str) -> Table:
        return cls(parse_toml(text, str(path)), path, text)

    def at(self, *keys: str) -> str:
        """Return FILE:LINE for this table, or for what stands under `keys` in it."""
        return locate(self._text, str(self.path), *self._keys, *keys)

    def table(self, *keys: str) -> Table:
        """Return the table that `keys` lead to."""
        table = self
        for key in keys:
            table = Table(table.values.get(key, {}), self.path, self._text, (*table._keys, key))
        return table

    def tables(self, key: str) -> list[Table]:
        """Return the tables in a list. A single one is a list of one."""
        return [Table(item, self.path, self._text, (*self._keys, key)) for item in self.items(key)]

    def entries(self, key: str, shorthand_for: str) -> list[Table]:
        """Return the tables under a key, where a bare text stands for a table with that one field."""
        tables = [{shorthand_for: item} if isinstance(item, str | int) else item for item in self.items(key)]
        return [Table(values, self.path, self._text, (*self._keys, key)) for values in tables]

    def items(self, key: str) -> list[object]:
        """Return the items of a list. A single value is a list of one."""
        value = self.values.get(key, [])
        return value if isinstance(value, list) else [value]

    def text(self, key: str) -> str:
        return self._as_text(self.values.get(key, ""), key)

    def texts(self, key: str) -> list[str]:
        return [self._as_text(item, key) for item in self.items(key)]

    def parse(self, key: str, parse: Callable[[str, str], T], text: str | None = None) -> T:
        """Return `parse(text, where)` of the key's value, or of `text`, which was made from it."""
        return parse_located(parse, self.text(key) if text is None else text, self.at, key)

    def _as_text(self, value: object, key: str) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise InputError(f"expected text for `{key}`", where=self.at(key))
        return str(value)


def index_addresses(table: Table, key: str) -> dict[str, str]:
    """Return the address of each index in a list of them, by its name, as uv, Poetry and Pipenv all write it."""
    return {index.text("name") or index.text("url"): index.text("url") for index in table.tables(key)}
