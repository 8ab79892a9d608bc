"""`packages`: list what a lock holds. It reads the lock and nothing else."""

from typing import NamedTuple

from envbuilder.commands.shared.reading import OpenLock, open_lock
from envbuilder.locking.contents import Branch, Contents, Entry
from envbuilder.model.documents import Json
from envbuilder.model.findings import Finding, findings_to_json
from envbuilder.project.manifest import Manifest


class PackagesResult(NamedTuple):
    opened: OpenLock
    entries: list[Entry]
    tree: list[Branch] | None  # if it was asked for
    findings: list[Finding]

    def to_json(self) -> Json:
        document = self.opened.to_json() | {"packages": [entry.to_json() for entry in self.entries]}
        if self.tree is not None:
            document["tree"] = [branch.to_json("needs") for branch in self.tree]
        return document | {"findings": findings_to_json(self.findings)}


def packages(manifest: Manifest, name: str | None, target: str | None, as_tree: bool) -> PackagesResult:
    """Return every package of the lock for this machine, or for a target."""
    opened = open_lock(manifest, name, target)
    contents = Contents(opened.lock)
    entries = list(contents.entries.values())
    if not as_tree:
        return PackagesResult(opened, entries, None, opened.findings)
    findings = opened.findings + contents.missing_edges(opened.lock_set.name)
    return PackagesResult(opened, entries, contents.tree(), findings)
