"""Which package of a lock needs which, across conda's side, pip's side and the project's own tree."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from envbuilder.frameworks.tensorflow.names import is_tensorflow
from envbuilder.locking.packages import LocalPackage, LockedPackage
from envbuilder.model.kinds import Manager
from envbuilder.model.package_names import pypi_name
from envbuilder.model.specifiers import normalise

Origin = Literal[Manager, "local"]


class Node(NamedTuple):
    """A package of a lock. conda and pip may each have one of the same name."""

    name: str
    origin: Origin

    @classmethod
    def of(cls, package: LockedPackage) -> Node:
        return cls(package.name, package.manager)


class Graph:
    """The packages of one lock, with the edges between them."""

    def __init__(
        self, packages: Sequence[LockedPackage], local: Sequence[LocalPackage], needs: Mapping[str, Sequence[str]]
    ) -> None:
        """`needs` are uv's edges from packages that have no pip entry."""
        self.nodes = sorted([*map(Node.of, packages), *(Node(each.name, "local") for each in local)])
        self._from_conda = {node.name: node for node in self.nodes if node.origin == "conda"}
        # By their names on PyPI. Of two with one name, pip's is installed last and wins.
        self._importable = {pypi_name(name): node for name, node in self._from_conda.items()}
        self._importable |= {normalise(name): node for name, node in self._from_conda.items()}
        self._importable |= {normalise(node.name): node for node in self.nodes if node.origin != "conda"}

        self._needs: dict[Node, set[Node]] = {node: set() for node in self.nodes}
        for package in packages:
            self._connect(Node.of(package), package.manager, package.dependency_names)
        for name, needed in needs.items():
            for node in self.meant_by("pip", name):
                self._connect(node, "pip", needed)

    def meant_by(self, manager: Manager, name: str) -> list[Node]:
        """Return the packages that meet a requirement on `name`, in conda's words or in pip's."""
        if manager == "conda" and name in self._from_conda:
            return [self._from_conda[name]]
        if manager == "pip" and normalise(name) in self._importable:
            return [self._importable[normalise(name)]]
        if is_tensorflow(normalise(name)):  # the stack's build stands in for any
            return [node for node in self.nodes if is_tensorflow(normalise(node.name))]
        return []

    def needs_of(self, node: Node) -> list[Node]:
        return sorted(self._needs[node])

    def dependents_of(self, node: Node) -> list[Node]:
        return [other for other in self.nodes if node in self._needs[other]]

    def reached_from(self, roots: Iterable[Node]) -> set[Node]:
        """Return the roots with all that they need, directly or not."""
        reached = set(roots)
        waiting = list(reached)
        while waiting:
            new = self._needs[waiting.pop()] - reached
            reached |= new
            waiting += new
        return reached

    def _connect(self, node: Node, manager: Manager, names: Iterable[str]) -> None:
        self._needs[node] |= {other for name in names for other in self.meant_by(manager, name)} - {node}
