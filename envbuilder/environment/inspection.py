"""Whether `install` can keep the build that is there, and what a new one would put right."""

import contextlib
from typing import NamedTuple

from envbuilder.environment import drift, inventory, local_code
from envbuilder.environment.generation import Generation
from envbuilder.environment.store import Environment
from envbuilder.locking.facts import DependencyChoice
from envbuilder.locking.lockfile import Lock
from envbuilder.model.findings import Finding, finding


class Inspection(NamedTuple):
    """What is to become of a group's current build."""

    reusable: Generation | None  # None if a new one must be built
    mended: list[Finding]  # what to tell the user once a new build has replaced this one


def inspect_build(environment: Environment, group: str, lock: Lock) -> Inspection:
    """Check a group's current build against `lock`, its own files and the local packages' source."""
    generation = environment.current().get(group)
    if not generation:
        return Inspection(None, [])
    drifted = drift.find_drift(generation)
    mended = _mended(environment, generation, drifted.changes)
    if mended or not environment.is_placed(generation) or not generation.is_made_from(lock):
        return Inspection(None, mended)
    if generation.record.choice != lock.choice:
        if generation.lock.left_out != lock.left_out:
            return Inspection(None, [])
        generation.record.choice = lock.choice  # they differ only for dependency groups that may be added later
        with contextlib.suppress(OSError):
            generation.save()
    if drifted.is_slow:
        with contextlib.suppress(OSError):  # a read-only prefix stays slow to check
            inventory.take_inventory(generation.prefix)
    return Inspection(generation, [])


def remembered_choice(environment: Environment, group: str) -> DependencyChoice:
    """Return the dependency groups with which the environment was last installed, by preference for this group."""
    builds = environment.failed() | environment.current()
    generation = builds.get(group) or next(iter(builds.values()), None)
    return generation.record.choice if generation else DependencyChoice()


def _mended(environment: Environment, generation: Generation, changes: list[str]) -> list[Finding]:
    """Return a finding for each fault of this build that a new one will not have."""
    findings = []
    if generation.is_moved:
        message = "the home was copied or moved, so the environment was built again"
        findings.append(finding("environment-moved", "note", message, "none needed"))
    if changes:
        message = f"these changes were not in the lock, and the new build is without them: {'; '.join(changes)}"
        fix = f"`envbuilder add` keeps a package; {generation.prefix} has the changes until `envbuilder clean`"
        findings.append(finding("lock-drift", "warning", message, fix))
    if packages := local_code.changed_packages(generation, environment.project):
        message = f"the code of the local package {', '.join(packages)} had changed, so it was installed again"
        fix = "`envbuilder add -e PATH` follows every edit"
        findings.append(finding("local-package-changed", "note", message, fix))
    return findings
