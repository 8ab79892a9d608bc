"""init, add, lock, export and bundle."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from envbuilder.cli import display, options
from envbuilder.model.findings import errors_in
from envbuilder.system.progress import human_size

if TYPE_CHECKING:
    from envbuilder.locking.lockset import LockSet


def _show_files(paths: Sequence[Path], as_json: bool, **more: Any) -> None:
    if as_json:
        display.emit({"files": [str(path) for path in paths], **more})
    for path in () if as_json else paths:
        click.echo(f"wrote {os.path.relpath(path) if path.is_relative_to(Path.cwd()) else path}")


@click.command()
@options.name
@click.option(
    "--from", "imported", type=options.FILE, help="Bring in the packages of an environment.yml or requirements.txt."
)
@options.hardware
@options.constraints
@click.option("--portable", is_flag=True, default=None, help="Lock with a variable in place of each registry's host.")
@click.option("--github", is_flag=True, help="Add a GitHub Actions job.")
@click.option("--docker", is_flag=True, help="Add a Dockerfile.")
@click.option("--kernel", is_flag=True, help="Add ipykernel and register a Jupyter kernel.")
@options.as_json
def init(
    name: str | None, imported: Path | None, github: bool, docker: bool, kernel: bool, as_json: bool, **given: Any
) -> None:
    """Add a manifest and make targets to the project in this folder."""
    from envbuilder.workflows import projects

    wanted = projects.Scaffold(imported, github, docker, kernel)
    written = projects.init(name, options.site_of(given), options.wishes_of(given), wanted, display.steps())
    _show_files(written.files, as_json, name=written.name, notes=written.notes)
    if not as_json:
        ending = f"Next: `envbuilder create {written.name}`, or `make env`." if written.files else "Nothing to change."
        click.echo("\n".join([*written.notes, ending]))


def _what_became_of(lock_set: LockSet, path: Path) -> str:
    if not lock_set.is_rewritten:
        return "is up to date"
    return "was updated" if path.relative_to(lock_set.folder).as_posix() in lock_set.as_read else "was created"


def _show_locks(sets: Sequence[LockSet], as_json: bool) -> int:
    findings = [item for one in sets for item in one.findings]
    if as_json:
        files = [str(path) for one in sets for path in one.files]
        pins = [lock.stack.pins() for one in sets for lock in one.locks.values()]
        document = {
            "files": files,
            "pins": pins[0] if pins else None,
            "changed": any(one.is_rewritten for one in sets),
            "changes": [line for one in sets for line in one.changes],
        }
        display.emit(document | {"findings": [item.to_json() for item in findings]})
    else:
        for one in (one for one in sets if not one.stale):
            for lock in one.locks.values():
                click.echo(f"{os.path.relpath(lock.path)} {_what_became_of(one, lock.path)}: {lock.stack}")
            for line in one.changes:
                click.echo(f"  {line}")
        display.show_findings(dict.fromkeys(findings))
    return 1 if errors_in(findings) else 0


@click.command()
@click.argument("packages", nargs=-1, metavar="PKG...")
@click.option("--env", "name", metavar="NAME", help="The environment to add them to.")
@click.option("--conda", is_flag=True, help="Take them from conda, not from PyPI.")
@click.option("--editable", "-e", multiple=True, metavar="PATH", help="A local project, installed in place.")
@click.option("--no-install", is_flag=True, help="Only lock, even if the environment is installed.")
@options.offline
@options.as_json
def add(
    packages: tuple[str, ...],
    name: str | None,
    conda: bool,
    editable: tuple[str, ...],
    no_install: bool,
    offline: bool,
    as_json: bool,
) -> int:
    """Add packages to the manifest and the locks, and to the environment if it is installed."""
    from envbuilder.cli.build import report
    from envbuilder.machine.source import MachineSource
    from envbuilder.workflows import building, creating, locking, planning, projects

    texts = [f"conda:{text}" if conda else text for text in packages] + [
        f"-e {os.path.join('.', path)}" for path in editable
    ]
    if not texts:
        raise click.UsageError("name a package")
    wishes, how = (
        planning.ManifestChanges(packages=planning.relative_to_project(texts)),
        locking.LockOptions(offline=offline),
    )
    if no_install or not projects.is_installed(name):
        return _show_locks(locking.lock(name, MachineSource(), wishes, how, display.steps()), as_json)
    outcome = creating.create(
        name, MachineSource(), wishes, how, building.InstallOptions(offline=offline), display.steps()
    )
    return report(outcome, as_json, needs_gpu=False)


@click.command()
@options.name
@click.option("--check", is_flag=True, help="Exit 1 if the locks are stale or edited. Offline; writes nothing.")
@options.machine
@options.constraints
@options.locking
@options.as_json
def lock(name: str | None, check: bool, as_json: bool, **given: Any) -> int:
    """Bring locks/ up to date with the manifest. Needs no GPU."""
    from envbuilder.workflows import locking

    site, wishes = options.site_of(given), options.wishes_of(given)
    if check and (given["upgrade"] or given["add_target"] or site.described or site.via):
        raise click.UsageError("--check changes nothing; leave out --upgrade, --add-target and the machine")
    if check:
        return _show_locks(locking.check(name, wishes), as_json)
    how = locking.LockOptions(given["upgrade"], given["solver"], given["offline"])
    return _show_locks(locking.lock(name, site, wishes, how, display.steps()), as_json)


@click.command()
@options.name
@click.option(
    "--output", "-o", type=click.Path(path_type=Path, file_okay=False), help="The folder; export/NAME by default."
)
@options.as_json
def export(name: str | None, output: Path | None, as_json: bool) -> None:
    """Write the locks for stock conda and pip, with a Dockerfile and an sbatch script."""
    from envbuilder.workflows import sharing

    _show_files(sharing.export(name, output, display.steps()), as_json)


@click.command()
@options.name
@click.option(
    "--output", "-o", type=click.Path(path_type=Path, dir_okay=False), help="The file; NAME.envbuilder.zip by default."
)
@options.offline
@options.as_json
def bundle(name: str | None, output: Path | None, offline: bool, as_json: bool) -> None:
    """Pack the locks and their packages into one archive, for a machine with no network."""
    from envbuilder.workflows import sharing

    path = sharing.make_bundle(name, output, offline, display.steps())
    _show_files([path], as_json)
    if not as_json:
        click.echo(
            f"It is {human_size(path.stat().st_size)}. On the other machine: envbuilder install --bundle {path.name}"
        )
