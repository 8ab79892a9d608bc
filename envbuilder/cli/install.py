"""`envbuilder install`."""

import contextlib
from pathlib import Path
from typing import NamedTuple

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.building import BuildFlags, DependencyGroupFlags, build_options, dependency_group_options
from envbuilder.cli.shared.machine_options import MachineFlags, machine_options
from envbuilder.cli.shared.outcome import show_build
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.commands.install import install, locks_in_bundle, locks_in_file, synchronise
from envbuilder.environment import bundle as bundles
from envbuilder.environment.stamp import write_stamp
from envbuilder.locking.lockset import read_installable
from envbuilder.locking.match import targets_named
from envbuilder.project.manifest import Manifest, find_manifest


class _LockFlags(NamedTuple):
    """Where the locks come from, if not from the project, which are meant, and where their packages may."""

    lock_file: Path | None
    bundle_file: Path | None
    targets: tuple[str, ...]
    offline: bool
    no_build: bool
    no_local: bool


@click.command("install")
@options.name
@options.gathered(
    "origin",
    _LockFlags,
    click.option("--lock", "lock_file", type=options.FILE, help="Install this conda-lock file, whoever wrote it."),
    click.option(
        "--bundle",
        "bundle_file",
        type=options.FILE,
        help="Install this archive from `envbuilder bundle`, with no network.",
    ),
    click.option(
        "--target",
        "targets",
        multiple=True,
        metavar="NAME|all",
        help="Install this target's lock, whatever this machine is, as in a container build. Repeatable.",
    ),
    options.offline,
    options.no_build,
    click.option("--no-local", is_flag=True, help="Leave out the project's own packages; the next install adds them."),
)
@dependency_group_options
@machine_options
@build_options
@click.option("--stamp", type=options.FILE, help="Touch this file on success (for make).")
@options.as_json
def command(
    name: str | None,
    origin: _LockFlags,
    grouping: DependencyGroupFlags,
    machine: MachineFlags,
    building: BuildFlags,
    stamp: Path | None,
    as_json: bool,
) -> int:
    """Install and verify the committed lock that suits this machine."""
    source = machine.source()
    if origin.lock_file and origin.bundle_file:
        raise click.UsageError("give either --lock or --bundle")
    if origin.targets and source.is_elsewhere:
        raise click.UsageError("--target names the machine itself; leave out the other machine options")
    install_options = building.install_options(origin.offline or origin.bundle_file is not None, origin.no_build)
    install_options = install_options._replace(no_local=origin.no_local, choice=grouping.choice())
    manifest = find_manifest()
    with ConsoleProgress() as progress, contextlib.ExitStack() as opened:
        bundle = opened.enter_context(bundles.Bundle(origin.bundle_file)) if origin.bundle_file else None
        if bundle:
            lock_set = locks_in_bundle(manifest, name, bundle)
        elif origin.lock_file:
            lock_set = locks_in_file(manifest, name, origin.lock_file)
        else:
            lock_set = read_installable(manifest, name, building.force)
        if origin.targets:
            source = source.describing(targets_named(lock_set, origin.targets))
        outcome = install(lock_set, source, install_options, progress, bundle)
    display.show(outcome, as_json, show_build)
    exit_code = outcome.exit_code(needs_gpu=building.require_gpu)
    if stamp and exit_code == 0:
        write_stamp(stamp, outcome.prefix)
    return exit_code


def install_before_launch(manifest: Manifest, name: str | None, verify: bool) -> None:
    """Install for `run --sync` and `shell --sync`. Standard output is left to the program."""
    with ConsoleProgress() as progress:
        findings = synchronise(manifest, name, verify, progress)
    display.show_findings(findings, err=True)
