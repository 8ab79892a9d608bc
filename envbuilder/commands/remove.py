"""`remove`: delete an environment. The manifest and the locks are the project's, and stay."""

from typing import NamedTuple

from envbuilder.commands.shared.freeing import delete_environment, split_by_use
from envbuilder.environment import lookup, mutex
from envbuilder.model.documents import Json
from envbuilder.model.errors import AmbiguousEnvironmentError, UnknownEnvironmentError, did_you_mean
from envbuilder.model.findings import Finding, findings_to_json
from envbuilder.model.specifiers import normalise
from envbuilder.project.manifest import Manifest
from envbuilder.system import files
from envbuilder.system.progress import SILENT, Progress
from envbuilder.system.storage import storage_errors


class RemoveResult(NamedTuple):
    name: str
    freed_bytes: int
    findings: list[Finding]

    def to_json(self) -> Json:
        return {"name": self.name, "freed_bytes": self.freed_bytes, "findings": findings_to_json(self.findings)}


def remove(manifest: Manifest, name: str | None, progress: Progress = SILENT) -> RemoveResult:
    """Delete an environment, but for any build that a program runs in. Another project's must be named."""
    try:
        found = lookup.find_environment(name, manifest)
    except UnknownEnvironmentError as error:
        error.hint = _hint_for_unknown(name or manifest.default_name(), manifest)
        raise
    if name is None and not files.is_same(found.project, manifest.root):
        problem = f"this folder has no environment; the only {found.name} belongs to {found.project}"
        raise AmbiguousEnvironmentError(problem, hint=f"if you mean that one: envbuilder remove {found.folder.name}")
    with storage_errors(), mutex.project_lock(found.project, progress, to_free_space=True):
        environment = found.reread()
        idle, findings = split_by_use(environment.builds())
        size = files.reclaimable_size([*idle, environment.bytecode_folder])
        delete_environment(environment, idle)
    return RemoveResult(environment.name, size, findings)


def _hint_for_unknown(name: str, manifest: Manifest) -> str:
    """Return the hint for a name that is no environment's. Other tools' `remove` takes a package."""
    to_drop = f"`remove` deletes a whole environment; to take out a package, run `envbuilder drop {name}`"
    asked = {normalise(each.name) for spec in manifest.environments.values() for each in (*spec.pip, *spec.conda)}
    if normalise(name) in asked:
        return to_drop
    return did_you_mean(name, {environment.name for environment in lookup.all_environments()}, to_drop)
