"""`envbuilder create`."""

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.building import BuildFlags, build_options
from envbuilder.cli.shared.lock_options import lock_options
from envbuilder.cli.shared.machine_options import MachineFlags, machine_options
from envbuilder.cli.shared.manifest_options import ManifestFlags, manifest_options
from envbuilder.cli.shared.outcome import show_build
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.commands.create import CreateOptions, create
from envbuilder.locking.refresh import LockOptions
from envbuilder.project.manifest import find_manifest


@click.command("create")
@options.name
@machine_options
@manifest_options
@lock_options
@build_options
@click.option("--kernel", is_flag=True, help="Add ipykernel and register a Jupyter kernel.")
@options.as_json
def command(
    name: str | None,
    machine: MachineFlags,
    wanted: ManifestFlags,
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
        outcome = create(manifest, name, source, request, progress)
    display.show(outcome, as_json, show_build)
    return outcome.exit_code(needs_gpu=building.require_gpu)
