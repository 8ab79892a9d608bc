"""Whether an installed build is still what its project describes. It is checked each time, never remembered."""

from collections.abc import Iterator

from envbuilder.environment import drift, local_code
from envbuilder.environment.installation import Installation
from envbuilder.locking import lockset
from envbuilder.model.errors import InputError
from envbuilder.model.findings import Finding, finding
from envbuilder.project.manifest import find_manifest


def lags(installation: Installation) -> Iterator[Finding]:
    """Yield each way in which the build is behind, as one line. The first is the one to mend first."""
    name = installation.name
    if installation.generation.is_moved:
        message = f"{name} was built before its home was copied or moved"
        yield finding("environment-moved", "warning", message, f"envbuilder install {name}")
        return
    try:
        if not installation.environment.is_orphan:
            yield from _lags_behind_project(installation)
    except PermissionError:  # another user's project
        pass
    except InputError as error:  # what is installed still runs
        message = f"the project of {name} cannot be read: {error}"
        yield finding("lock-stale", "warning", message, f"envbuilder lock {name}")
    if changes := drift.find_drift(installation.generation).changes:
        yield drift.drift_finding(name, changes, f"envbuilder install {name}")


def _lags_behind_project(installation: Installation) -> Iterator[Finding]:
    environment, group, generation = installation
    name = environment.name
    manifest = find_manifest(environment.project, climb=False)
    lock_set = lockset.read_set(manifest, name, generation.record.platform)
    was_never_locked = name in manifest.environments and not lock_set.locks
    if lock_set.is_outdated or was_never_locked:
        message = f"the lock of {name} is out of date: {lock_set.stale[0]}"
        yield finding("lock-stale", "warning", message, f"envbuilder create {name}")
    if lock_set.locks:  # one that was installed from a bundle or with --lock may have none in its project
        lock = lock_set.locks.get(group)
        if not lock or not generation.is_made_from(lock):
            yield finding("environment-behind", "warning", f"{name} is behind its lock", f"envbuilder install {name}")
    if local_code.are_left_out(generation):
        message = f"{name} was installed without its local packages"
        yield finding("environment-behind", "warning", message, f"envbuilder install {name}")
    if packages := local_code.changed_packages(generation, environment.project):
        message = f"{name} is behind the code of its local package {', '.join(packages)}"
        yield finding("local-package-changed", "warning", message, f"envbuilder install {name}")
