"""Whether an installed build is still what its project describes. It is checked each time, never remembered."""

from __future__ import annotations

from collections.abc import Iterator

from envbuilder.environment import drift, local_code
from envbuilder.environment.generation import Generation
from envbuilder.environment.installation import Installation
from envbuilder.environment.store import Environment
from envbuilder.locking import lockset
from envbuilder.model.errors import InputError
from envbuilder.model.findings import Finding, finding
from envbuilder.project.manifest import find_manifest


def lags(installation: Installation) -> Iterator[Finding]:
    """Each way in which the build is behind, as one line. The first is the one to mend first."""
    environment, group, generation = installation
    name, install = environment.name, f"envbuilder install {environment.name}"
    if generation.is_moved:
        yield finding("environment-moved", "warning", f"{name} was built before its home was copied or moved", install)
        return
    try:
        if not environment.is_orphan:
            yield from _behind_project(environment, group, generation)
    except PermissionError:  # another user's project
        pass
    except InputError as error:  # what is installed still runs
        yield finding(
            "lock-stale", "warning", f"the project of {name} cannot be read: {error}", f"envbuilder lock {name}"
        )
    if changes := drift.find_drift(generation).changes:
        yield drift.drift_finding(name, changes, install)


def _behind_project(environment: Environment, group: str, generation: Generation) -> Iterator[Finding]:
    name, install = environment.name, f"envbuilder install {environment.name}"
    manifest = find_manifest(environment.project, climb=False)
    found = lockset.read_set(manifest, name, generation.record.platform)
    if found.is_outdated or (name in manifest.environments and not found.locks):
        message = f"the lock of {name} is out of date: {found.stale[0]}"
        yield finding("lock-stale", "warning", message, f"envbuilder create {name}")
    # One that was installed from a bundle or with --lock may have no locks in its project.
    if found.locks and not (group in found.locks and generation.is_made_from(found.locks[group])):
        yield finding("environment-behind", "warning", f"{name} is behind its lock", install)
    if packages := local_code.changed_packages(generation, environment.project):
        message = f"{name} is behind the code of its local package {', '.join(packages)}"
        yield finding("local-package-changed", "warning", message, install)
