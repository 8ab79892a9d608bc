"""Change the manifest through tomlkit, so that the user's comments and order survive."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from envbuilder import files
from envbuilder.machine import described
from envbuilder.machine.model import Machine
from envbuilder.project.manifest import MANIFEST_FORMAT, Manifest, parse_manifest
from envbuilder.project.requirements import Extra

_NEW = f"""# What this project needs. `envbuilder lock` turns it into the files under locks/; commit both.
version = {MANIFEST_FORMAT}
"""


class Editor:
    """Collects changes in memory. `result` is the manifest that they give, checked like any other."""

    def __init__(self, manifest: Manifest) -> None:
        import tomlkit

        self._manifest = manifest
        self._document = tomlkit.parse(manifest.text or _NEW)
        self._top: Any = self._document
        if manifest.path.name == "pyproject.toml":
            self._top = self._top["tool"]["envbuilder"]

    def _table(self, *keys: str) -> Any:
        import tomlkit
        from tomlkit.items import InlineTable

        table = self._top
        for depth, key in enumerate(keys):
            key = key if depth == 1 else _spelled(table, key)  # the second key is a name, whose case counts
            if key not in table:
                inline = isinstance(table, InlineTable)
                table[key] = tomlkit.inline_table() if inline else tomlkit.table(is_super_table=depth == 0)
            table = table[key]
        return table

    def set(self, environment: str, **values: Any) -> None:
        """Makes the environment if it is new. None leaves a key as it is."""
        table = self._table("environments", environment)
        for key, value in values.items():
            if value is not None and table.get(_spelled(table, key)) != value:
                table[_spelled(table, key)] = value

    def set_variables(self, environment: str, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            self._table("environments", environment, "variables")[name] = value

    def _list(self, environment: str, key: str) -> Any:
        table = self._table("environments", environment)
        key = _spelled(table, key)
        if not isinstance(table.get(key), list):
            table[key] = [table[key]] if key in table else []
        return table[key]

    def add_packages(self, environment: str, manager: str, extras: Sequence[Extra]) -> None:
        """A package that is there already takes the new constraint, in its old place."""
        for extra in extras:
            items = self._list(environment, manager)
            present: Sequence[Extra] = getattr(self.result().spec(environment), manager)
            same = [i for i, old in enumerate(present) if (old.name or old.text) == (extra.name or extra.text)]
            if not same or (";" in extra.text and extra not in present):
                items.append(extra.text)
            elif extra not in present:
                items[same[0]] = extra.text

    def add_target(self, name: str, machine: Machine) -> str:
        """Returns the name that it has in the manifest, which may be that of an equal target."""
        known = dict(self.result().targets)
        table = described.to_table(machine)
        name = described.add_kind(known, name, described.from_table(table, lambda key: ""))
        if name not in self.result().targets:
            self._table("targets", name).update(table)
        return name

    def replace_target(self, name: str, machine: Machine) -> None:
        table, values = self._table("targets", name), described.to_table(machine)
        for key in [key for key in table if key.lower() not in values]:
            del table[key]
        for key, value in values.items():
            if table.get(_spelled(table, key)) != value:
                table[_spelled(table, key)] = value

    def use_targets(self, environment: str, names: Sequence[str], besides: Iterable[str]) -> None:
        """`besides` are those that it had, which the manifest may only have implied."""
        items = self._list(environment, "targets")
        items.extend([name for name in dict.fromkeys([*besides, *names]) if name not in items])

    def result(self) -> Manifest:
        return parse_manifest(self._document.as_string(), self._manifest.path)


def _spelled(table: Any, key: str) -> str:
    return next((str(known) for known in table if known.lower() == key), key)


def save(manifest: Manifest) -> bool:
    """Write the manifest if it differs from the file, keeping Windows line ends. True if it did."""
    from envbuilder.textio import read_text

    path = manifest.path
    if path.exists() and read_text(path) == manifest.text:
        return False
    windows = path.exists() and b"\r" in path.read_bytes()
    files.write_atomically(path, manifest.text.replace("\n", "\r\n") if windows else manifest.text)
    return True
