"""`envbuilder lock`."""

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.lock_display import show_locks
from envbuilder.cli.shared.lock_options import lock_options
from envbuilder.cli.shared.machine_options import MachineFlags, machine_options
from envbuilder.cli.shared.manifest_options import ManifestFlags, manifest_options
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.commands.lock import LockRequest, check_locks, lock
from envbuilder.locking.refresh import LockOptions
from envbuilder.project.manifest import find_manifest


@click.command("lock")
@options.name
@click.option("--check", is_flag=True, help="Exit 1 if the locks are stale or edited. Offline; writes nothing.")
@machine_options
@manifest_options
@lock_options
@options.as_json
def command(
    name: str | None, check: bool, machine: MachineFlags, wanted: ManifestFlags, locking: LockOptions, as_json: bool
) -> int:
    """Bring locks/ up to date with the manifest. Needs no GPU."""
    source = machine.source()
    if check and (locking.upgrade or wanted.add_target or source.is_elsewhere):
        raise click.UsageError("--check changes nothing; leave out --upgrade, --add-target and the machine")
    manifest = find_manifest()
    changes = wanted.changes(manifest.root)
    if check:
        result = check_locks(manifest, name, changes)
    else:
        with ConsoleProgress() as progress:
            result = lock(manifest, name, source, LockRequest(changes, locking), progress)
    display.show(result, as_json, show_locks)
    return result.exit_code
