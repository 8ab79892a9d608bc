"""Publish a build that had failed verification, once it has passed."""

import contextlib

from envbuilder.environment import mutex, project_links
from envbuilder.environment.generation import Pending
from envbuilder.environment.installation import Installation
from envbuilder.environment.store import Environment
from envbuilder.locking import lockset
from envbuilder.locking.folder import are_same_locks, read_texts
from envbuilder.locking.lockset import LockSet
from envbuilder.model.errors import InputError
from envbuilder.model.findings import Finding, finding
from envbuilder.project.lock_paths import locks_folder
from envbuilder.project.manifest import find_manifest
from envbuilder.system.progress import Progress
from envbuilder.system.storage import storage_errors


def publish_retried_build(installation: Installation, progress: Progress) -> list[Finding]:
    """Make a failed build the current one, and save the manifest and locks that it was made from.

    Nothing happens to a build that is not marked as failed.
    """
    environment, group, generation = installation
    if environment.state.failed.get(group) != generation.prefix:
        return []
    with storage_errors(), mutex.project_lock(environment.project, progress):
        latest = environment.reread()  # another command may have run while this one waited
        if latest.state.failed.get(group) != generation.prefix:
            return []
        pending = generation.record.pending
        findings = _save_pending(environment, pending, progress) if pending else []
        latest.publish(group, generation)
        with contextlib.suppress(InputError):  # a manifest that cannot be read now
            project_links.mend(latest, find_manifest(latest.project, climb=False))
    return findings


def _save_pending(environment: Environment, pending: Pending, progress: Progress) -> list[Finding]:
    """Save the files that waited with the build, or return a warning if the project's have changed since."""
    name = environment.name
    manifest = find_manifest(environment.project, climb=False)
    texts = read_texts(locks_folder(manifest.root, name))
    are_locks_unchanged = pending.locks_before is None or are_same_locks(texts, pending.locks_before)
    if manifest.text != pending.manifest_before or not are_locks_unchanged:
        message = "the manifest or the locks changed after this build failed, so its own were not written over them"
        return [finding("environment-behind", "warning", message, f"envbuilder create {name}")]
    locks = lockset.locks_in(pending.locks, manifest.root)
    lock_set = LockSet(name, manifest.with_text(pending.manifest), pending.locks, locks, as_read=texts)
    lock_set.save(progress)
    return []
