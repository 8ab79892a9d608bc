"""`envbuilder create`."""

from pathlib import Path

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.building import BuildFlags, build_options
from envbuilder.cli.shared.lock_options import lock_options
from envbuilder.cli.shared.machine_options import MachineFlags, machine_options
from envbuilder.cli.shared.manifest_options import ManifestFlags, manifest_options
from envbuilder.cli.shared.outcome import show_build
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.commands.create import CreateOptions, create, import_and_create
from envbuilder.locking.refresh import LockOptions
from envbuilder.project.manifest import find_manifest


@click.command("create")
@options.name
@machine_options
@manifest_options
@click.option("--import", "imported", type=options.FILE, help="First import a dependency file, or a folder's.")
@lock_options
@build_options
@click.option("--kernel", is_flag=True, help="Add ipykernel and register a Jupyter kernel.")
@options.as_json
def command(
    name: str | None,
    machine: MachineFlags,
    wanted: ManifestFlags,
    imported: Path | None,
    locking: LockOptions,
    building: BuildFlags,
    kernel: bool,
    as_json: bool,
) -> int:
    """Detect the GPU, choose a stack, then lock, install and verify it."""
    source = machine.source()
    manifest = find_manifest()
    installing = building.install_options(locking.offline, locking.no_build)
    request = CreateOptions(wanted.changes(manifest.root), locking, installing, kernel)
    with ConsoleProgress() as progress:
        with_import = import_and_create(imported, manifest, name, source, request, progress) if imported else None
        outcome = with_import.outcome if with_import else create(manifest, name, source, request, progress)
    if as_json:
        display.show_json((with_import or outcome).to_json())
    else:
        show_build(outcome)
    return outcome.exit_code(needs_gpu=building.require_gpu)
