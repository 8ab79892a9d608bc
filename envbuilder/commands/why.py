"""`why`: show what brings a package into a lock. It reads the lock and nothing else."""

from typing import NamedTuple

from envbuilder.commands.shared.reading import OpenLock, open_lock
from envbuilder.locking.contents import Branch, Contents
from envbuilder.model.documents import Json
from envbuilder.model.errors import UnknownPackageError, did_you_mean
from envbuilder.model.findings import Finding, findings_to_json
from envbuilder.model.specifiers import normalise
from envbuilder.project.manifest import Manifest


class WhyResult(NamedTuple):
    opened: OpenLock
    trees: list[Branch]  # two, if conda and pip each have the package
    findings: list[Finding]

    def to_json(self) -> Json:
        packages = [tree.to_json("needed_by") for tree in self.trees]
        return self.opened.to_json() | {"packages": packages, "findings": findings_to_json(self.findings)}


def why(manifest: Manifest, name: str | None, target: str | None, package: str) -> WhyResult:
    """Return the package with all that need it, up to what the manifest or the stack asks for."""
    opened = open_lock(manifest, name, target)
    contents = Contents(opened.lock)
    nodes = contents.named(package)
    if not nodes:
        hint = _hint_for_unknown(package, opened, contents)
        raise UnknownPackageError(f"the lock of {opened.lock_set.name} has no package {package!r}", hint=hint)
    findings = opened.findings + contents.missing_edges(opened.lock_set.name)
    return WhyResult(opened, [contents.dependents_tree(node) for node in nodes], findings)


def _hint_for_unknown(package: str, opened: OpenLock, contents: Contents) -> str:
    for other in opened.lock_set.locks.values():
        if other.facts.target_tables and Contents(other).named(package):
            return f"another target's lock has it: add --target {next(iter(other.facts.target_tables))}"
    known = {node.name for node in contents.entries}
    return did_you_mean(normalise(package), known, "`envbuilder packages` lists them")
