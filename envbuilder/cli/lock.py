"""`envbuilder lock`."""

from typing import NamedTuple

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


class _ModeFlags(NamedTuple):
    check: bool
    dry_run: bool
    rewrite: bool


@click.command("lock")
@options.name
@options.gathered(
    "mode",
    _ModeFlags,
    click.option("--check", is_flag=True, help="Exit 1 if the locks are stale or edited. Offline; writes nothing."),
    click.option("--dry-run", is_flag=True, help="Solve and show what would change. Writes nothing."),
    click.option("--rewrite", is_flag=True, help="Write fresh locks anew, with the same versions."),
)
@machine_options
@manifest_options
@lock_options
@options.as_json
def command(
    name: str | None,
    mode: _ModeFlags,
    machine: MachineFlags,
    wanted: ManifestFlags,
    locking: LockOptions,
    as_json: bool,
) -> int:
    """Bring locks/ up to date with the manifest. Needs no GPU."""
    source = machine.source()
    if mode.check and (mode.dry_run or mode.rewrite):
        raise click.UsageError("--check does not solve; leave out --dry-run and --rewrite")
    if mode.check and (locking.upgrade or wanted.add_target or source.is_elsewhere):
        raise click.UsageError("--check changes nothing; leave out --upgrade, --add-target and the machine")
    manifest = find_manifest()
    changes = wanted.changes(manifest.root)
    if mode.check:
        result = check_locks(manifest, name, changes)
    else:
        request = LockRequest(changes, locking._replace(rewrite=mode.rewrite), mode.dry_run)
        with ConsoleProgress() as progress:
            result = lock(manifest, name, source, request, progress)
    display.show(result, as_json, show_locks)
    return result.exit_code
