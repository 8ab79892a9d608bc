"""`add`: add packages to the manifest and the locks, and to the environment if it is installed."""

from typing import NamedTuple

from envbuilder.commands.create import CreateOptions, create
from envbuilder.commands.lock import LockRequest, LockResult, lock
from envbuilder.commands.shared.building import InstallOptions
from envbuilder.environment import lookup
from envbuilder.locking.refresh import LockOptions
from envbuilder.machine.source import MachineSource
from envbuilder.project.changes import ManifestChanges
from envbuilder.project.manifest import Manifest
from envbuilder.system.progress import Progress
from envbuilder.verify.result import Outcome


class AddOptions(NamedTuple):
    changes: ManifestChanges
    install: bool = True
    offline: bool = False
    no_build: bool = False
    verify: bool = True


def add(manifest: Manifest, name: str | None, options: AddOptions, progress: Progress) -> Outcome | LockResult:
    """Do what `create` does for an installed environment, and what `lock` does for any other."""
    lock_options = LockOptions(offline=options.offline, no_build=options.no_build)
    if options.install and lookup.environment_of(manifest.root, manifest.name_or_default(name or None)).current():
        install_options = InstallOptions(verify=options.verify, offline=options.offline, no_build=options.no_build)
        create_options = CreateOptions(options.changes, lock_options, install_options)
        return create(manifest, name, MachineSource(), create_options, progress)
    return lock(manifest, name, MachineSource(), LockRequest(options.changes, lock_options), progress)
