"""Package indexes that have a name, and the packages that are tied to them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from envbuilder.model.documents import Json

PYTORCH = "pytorch"  # the one index that needs no address; it has a folder for each variant, such as cu126


class NamedIndexes(NamedTuple):
    """Which packages come from which index alone.

    A tie is an index's name, and perhaps a folder of it: "internal", "pytorch/cu126".
    """

    ties: Mapping[str, str] = {}  # by the package's normalised name
    addresses: Mapping[str, str] = {}  # by the index's name, as the manifest gives them

    @classmethod
    def from_json(cls, stored: Json) -> NamedIndexes:
        tables = (stored.get(field, {}) for field in cls._fields)
        return cls(*({name: str(value) for name, value in table.items()} for table in tables))

    def to_json(self) -> Json:
        """Return its tables, but for empty ones."""
        return {field: dict(table) for field, table in self._asdict().items() if table}

    def with_ties(self, ties: Mapping[str, str]) -> NamedIndexes:
        return self._replace(ties={**self.ties, **ties})

    def of_packages(self, packages: Collection[str]) -> NamedIndexes:
        """Return only the ties of these packages, and the addresses that they need."""
        ties = {package: tie for package, tie in self.ties.items() if package in packages}
        used = set(map(index_of, ties.values()))
        return NamedIndexes(ties, {name: address for name, address in self.addresses.items() if name in used})


def index_of(tie: str) -> str:
    """Return the name of the index in a tie."""
    name, _, _ = tie.partition("/")
    return name
