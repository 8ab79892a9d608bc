"""Change the manifest through tomlkit, so that the user's comments and order survive."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from envbuilder.machine import described
from envbuilder.machine.model import Machine
from envbuilder.model.errors import UnsupportedError
from envbuilder.model.kinds import Manager
from envbuilder.model.requirements import UserRequirement
from envbuilder.project.manifest import MANIFEST_FORMAT, Manifest
from envbuilder.system.textio import parse_toml

_NEW = f"""# What this project needs. `envbuilder lock` turns it into the files under locks/; commit both.
version = {MANIFEST_FORMAT}
"""


class ManifestEditor:
    """Collects changes in memory. `result` is the manifest that they give, checked like any other."""

    def __init__(self, manifest: Manifest) -> None:
        import tomlkit

        self._manifest = manifest
        self._document = tomlkit.parse(manifest.text or _NEW)
        self._unedited = self._document.as_string()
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

    def add_packages(self, environment: str, manager: Manager, extras: Sequence[UserRequirement]) -> None:
        """A package that is there already takes the new constraint, in its old place."""
        for extra in extras:
            items = self._list(environment, manager)
            present: Sequence[UserRequirement] = getattr(self.result().spec(environment), manager)
            same = [index for index, old in enumerate(present) if _is_same_package(old, extra)]
            if not same:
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
        text, original = self._document.as_string(), self._manifest.text
        if original and self._unedited != original:  # tomlkit gathers the scattered parts of an [[array]]
            edited, text = text, _transplanted(self._unedited, text, original)
            if parse_toml(text, str(self._manifest.path)) != parse_toml(edited, str(self._manifest.path)):
                problem = "cannot be edited without moving its other tables"
                raise UnsupportedError(problem, where=str(self._manifest.path), hint="make the change by hand")
        manifest = self._manifest.with_text(text)
        if manifest.has_edits:
            manifest.file.require_editable()
        return manifest


def _is_same_package(first: UserRequirement, second: UserRequirement) -> bool:
    """Lines for one package under different markers are different requirements."""
    return (first.name or first.text, first.marker) == (second.name or second.text, second.marker)


def _spelled(table: Any, key: str) -> str:
    return next((str(known) for known in table if known.lower() == key), key)


def _transplanted(before: str, after: str, original: str) -> str:
    """`original` with the changes that lead from `before` to `after`, where `before` is its tables in another order.

    Tables move whole, so each change keeps its distance from the nearest line above it that stands only once.
    """
    old, new, lines = (text.splitlines(keepends=True) for text in (before, after, original))
    changes = []
    for change, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        if change != "equal":
            unique = (index for index in reversed(range(start)) if lines.count(old[index]) == 1)
            anchor = next(unique, None)
            place = start if anchor is None else lines.index(old[anchor]) + start - anchor
            changes.append((place, place + end - start, new[new_start:new_end]))
    for start, end, replacement in sorted(changes, reverse=True):
        lines[start:end] = replacement
    return "".join(lines)
