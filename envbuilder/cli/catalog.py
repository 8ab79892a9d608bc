"""catalog and its subcommands."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.commands import catalog as cataloguing

_PACKAGE = click.Path(path_type=Path, exists=True)


@click.group("catalog")
def command() -> None:
    """Show or extend what envbuilder knows of each release."""


def _run_summary(runs: list[dict[str, Any]]) -> str:
    passed = sum(run["status"] == "passed" for run in runs)
    return f"{passed} of {len(runs)} passed" if runs else "none"


@command.command("list")
@click.option("--libraries", is_flag=True, help="List cuDNN and cuBLAS instead of TensorFlow.")
@options.as_json
def list_builds(libraries: bool, as_json: bool) -> None:
    """List the builds, their GPU code, and how many of their stacks were installed and run."""
    found = cataloguing.listing()
    if as_json:
        display.show_json(found | {"findings": []})
        return
    if libraries:
        keys = ("kind", "package", "version", "source", "platform", "cuda", "code", "grade")
        display.show_table([key.title() for key in keys], ([row[key] for key in keys] for row in found["libraries"]))
    else:
        rows = [
            [
                *(row[key] or "" for key in ("version", "source", "platform", "cuda", "cudnn", "code", "grade")),
                _run_summary(row["runs"] + row["patch_runs"]),
            ]
            for row in found["tensorflow"]
        ]
        display.show_table(
            ["TensorFlow", "Source", "Platform", "CUDA", "cuDNN", "GPU code", "Grade", "Stacks run"], rows
        )
    click.echo(f"Catalogue of {found['date']}.")


def _show_fields(fields: dict[str, Any]) -> None:
    for key, value in fields.items():
        if value:
            click.echo(f"  {key.replace('_', ' '):<16} {', '.join(value) if isinstance(value, list) else value}")


@command.command()
@click.argument("version")
@options.as_json
def show(version: str, as_json: bool) -> None:
    """Show all that is known of one TensorFlow release."""
    found = cataloguing.listing(version)
    if as_json:
        display.show_json(found | {"findings": []})
    for row in () if as_json else found["tensorflow"]:
        click.secho(
            f"{row.pop('package')} {row.pop('version')} ({row.pop('source')}, {row.pop('platform')})", bold=True
        )
        _show_fields({key: value for key, value in row.items() if key not in ("runs", "patch_runs", "sass", "ptx")})
        for run in row["runs"]:
            _show_fields({"run": "Python {python}, CUDA {cuda}, cuDNN {cudnn}: {status} on {date}".format(**run)})
        for patch in row["inherited_by"]:
            runs = [run for run in row["patch_runs"] if run["tensorflow"] == patch]
            _show_fields({f"runs of {patch}": runs and _run_summary(runs)})


def _code(code: dict[str, Any] | None) -> str:
    if not code:
        return ""
    sass, ptx = (code[kind] if isinstance(code[kind], str) else " ".join(code[kind]) for kind in ("sass", "ptx"))
    return f"SASS {sass or 'none'}" + (f"; PTX {ptx} (ISA {code['isa']})" if ptx else "")


@command.command()
@click.argument("path", type=_PACKAGE)
@options.as_json
def scan(path: Path, as_json: bool) -> None:
    """Read the GPU code out of a wheel, a conda package, a library or an environment."""
    found = cataloguing.scan(path)
    if as_json:
        display.show_json(found | {"findings": []})
        return
    click.secho(found["file"], bold=True)
    _show_fields({key: found[key] for key in ("name", "version", "sha256", "tags", "glibc", "cuda", "cudnn", "loads")})
    _show_fields({"code": _code(found["code"]) or "none", "elementwise code": _code(found["elementwise_code"])})
    for binary in (
        binary for binary in found["binaries"] if binary["fatbin"] or binary["embedded"] or binary["runpath"]
    ):
        click.secho(binary["path"], bold=True)
        _show_fields(
            {
                "code": _code(binary["fatbin"]),
                "among its data": _code(binary["embedded"]),
                "runpath": ":".join(binary["runpath"]),
            }
        )


@command.command()
@click.argument("path", type=_PACKAGE)
def add(path: Path) -> None:
    """Add a downloaded TensorFlow, cuDNN or cuBLAS package to your own catalogue."""
    click.echo(f"Added {cataloguing.add(path)}.")


@command.command()
@click.option("--output", type=click.Path(path_type=Path, dir_okay=False), help="Write a whole catalogue here instead.")
def update(output: Path | None) -> None:
    """Scan the registries' new releases into your own catalogue."""
    with ConsoleProgress() as progress:
        added = cataloguing.update(output, progress)
    click.echo(f"Added {len(added)} builds." if added else "The catalogue has every build that the registries have.")
