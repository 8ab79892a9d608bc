"""`envbuilder catalog` and its subcommands."""

import functools
import itertools
from pathlib import Path

import click

from envbuilder.catalog.fatbin import Kernels
from envbuilder.catalog.model import Build, GpuCode, Grade
from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.commands.catalog import (
    BuildDescription,
    CatalogResult,
    ScanResult,
    StackRun,
    add_package,
    describe_release,
    list_catalog,
    scan_path,
    update_catalog,
)
from envbuilder.cuda.gpu_code import gpus_served_by
from envbuilder.frameworks.torch import names as torch_names
from envbuilder.model.kinds import FRAMEWORKS, Framework
from envbuilder.model.versions import show
from envbuilder.selection.wishes import parse_framework

_PACKAGE = click.Path(path_type=Path, exists=True)
_UNSCANNED_MARK = "*"
_FRAMEWORK_NAMES = "|".join(FRAMEWORKS)


def _parse_frameworks(_context: click.Context, _option: click.Parameter, names: tuple[str, ...]) -> list[Framework]:
    return [parse_framework(name, "--framework") for name in names]


_framework_option = functools.partial(
    click.option, "--framework", "frameworks", multiple=True, metavar=_FRAMEWORK_NAMES, callback=_parse_frameworks
)
_frameworks = _framework_option(help="This one in place of TensorFlow. Repeatable.")


@click.group("catalog")
def command() -> None:
    """Show or extend what envbuilder knows of each release."""


@command.command("list")
@click.option("--libraries", is_flag=True, help="List cuDNN and cuBLAS instead of a framework.")
@_frameworks
@options.as_json
def list_command(libraries: bool, frameworks: list[Framework], as_json: bool) -> None:
    """List the builds, their GPUs, and how many of their stacks were installed and run."""
    display.show(list_catalog(frameworks), as_json, _show_library_table if libraries else _show_build_table)


@command.command("show")
@click.argument("version")
@_frameworks
@options.as_json
def show_command(version: str, frameworks: list[Framework], as_json: bool) -> None:
    """Show all that is known of one release."""
    display.show(describe_release(version, frameworks), as_json, _show_builds)


@command.command("scan")
@click.argument("path", type=_PACKAGE)
@click.option("--framework", metavar=_FRAMEWORK_NAMES, help="The one to describe, in an environment that has several.")
@options.as_json
def scan_command(path: Path, framework: str | None, as_json: bool) -> None:
    """Read the GPU code out of a wheel, a conda package, a library or an environment."""
    named = parse_framework(framework, "--framework") if framework else None
    display.show(scan_path(path, named), as_json, _show_scan)


@command.command("add")
@click.argument("path", type=_PACKAGE)
def add_command(path: Path) -> None:
    """Add a downloaded TensorFlow, torch, JAX plugin, cuDNN or cuBLAS to your own catalogue."""
    display.say(f"Added {add_package(path)}.")


@command.command("update")
@click.argument("release", required=False)
@click.option("--output", type=click.Path(path_type=Path, dir_okay=False), help="Write a whole catalogue here instead.")
@_framework_option(help="Only this one. Repeatable. Without it, a RELEASE is TensorFlow's.")
def update_command(release: str | None, output: Path | None, frameworks: list[Framework]) -> None:
    """Scan the registries' new releases into your own catalogue, or only one RELEASE and what it needs."""
    with ConsoleProgress() as progress:
        added = update_catalog(release, output, progress, frameworks)
    if added:
        display.say(f"Added {len(added)} {'build' if len(added) == 1 else 'builds'}.")
    elif release:
        display.say(f"The catalogue has the last patch of {release} and its libraries.")
    else:
        display.say("The catalogue has every build that the registries have.")


def _show_build_table(result: CatalogResult) -> None:
    by_title = itertools.groupby(result.builds, key=lambda description: description.build.title)
    for index, (title, descriptions) in enumerate(by_title):
        if index:
            click.echo()
        rows = [_build_row(description) for description in descriptions]
        display.show_table([title, "Source", "Platform", "CUDA", "cuDNN", "GPUs", "Runs passed"], rows)
    _show_table_notes(result)
    display.say("A run installs a stack and computes on a CPU. `envbuilder catalog show RELEASE` gives the details.")
    display.say(f"--framework chooses among {', '.join(FRAMEWORKS)}.")


def _build_row(description: BuildDescription) -> list[str]:
    build = description.build
    version = _marked(build.version, build.grade)
    runs = _passed_of_all(description.runs + description.patch_runs)
    return [version, _source(build), build.platform, show(build.cuda), show(build.cudnn), _gpus(build.code), runs]


def _source(build: Build) -> str:
    return torch_names.INDEX if build.variant else build.source


def _show_library_table(result: CatalogResult) -> None:
    rows = [
        [
            library.package,
            _marked(library.version, library.grade),
            library.source or "",
            library.platform or "",
            show(library.cuda),
            _gpus(library.code),
        ]
        for library in result.libraries
    ]
    display.show_table(["Package", "Version", "Source", "Platform", "CUDA", "GPUs"], rows)
    _show_table_notes(result)


def _show_table_notes(result: CatalogResult) -> None:
    click.echo()
    display.say(f"Catalogue of {result.date}. {_UNSCANNED_MARK} marks what is documented or reported, not scanned.")
    display.say("The GPUs are those that it has machine code for. `envbuilder check` says whether another will do.")


def _marked(version: str, grade: Grade) -> str:
    return version if grade == "scanned" else version + _UNSCANNED_MARK


def _gpus(code: GpuCode | None) -> str:
    """Name the GPUs that `code` serves, for a place that is already headed "GPUs"."""
    return gpus_served_by(code).removesuffix(" GPUs") if code else "none"


def _passed_of_all(runs: list[StackRun]) -> str:
    passed = [each for each in runs if each.run.status == "passed"]
    return f"{len(passed)} of {len(runs)}" if runs else "not run"


def _show_builds(result: CatalogResult) -> None:
    for index, description in enumerate(result.builds):
        if index:
            click.echo()
        _show_build(description)


def _show_build(description: BuildDescription) -> None:
    build = description.build
    display.headline(f"{build.package} {build.version} ({_source(build)}, {build.platform})")
    fields = [
        ("GPUs", _gpus(build.code)),
        ("CUDA", show(build.cuda)),
        ("cuDNN", show(build.cudnn)),
        ("Python", ", ".join(build.patches[build.version])),
        ("glibc", show(build.glibc)),
        ("code", str(build.code or "")),
        ("elementwise code", str(build.embedded or "")),
        ("loads", ", ".join(build.loads)),
        ("also stands for", ", ".join(description.runs_of_other_patches)),
        ("code taken from", build.inherits),
        ("side pins", ", ".join(pin.requirement for pin in description.side_pins)),
        (build.grade, build.origin),
    ]
    for stack, run in description.runs:
        versions = f"Python {show(stack.python)}, CUDA {show(stack.cuda)}, cuDNN {show(stack.cudnn)}"
        fields.append(("run", f"{versions}: {run.status} on {run.date}"))
    for patch, runs in description.runs_of_other_patches.items():
        if runs:
            fields.append((f"runs of {patch}", f"{_passed_of_all(runs)} passed"))
    _show_known_fields(fields)


def _show_scan(result: ScanResult) -> None:
    scan = result.scan
    display.headline(scan.file)
    _show_known_fields(
        [
            ("package", f"{scan.name} {scan.version}".strip()),
            ("GPUs", _gpus(result.code)),
            ("code", str(result.code or "")),
            ("elementwise code", str(result.elementwise_code or "")),
            ("CUDA", scan.cuda),
            ("cuDNN", scan.cudnn),
            ("glibc", scan.glibc),
            ("loads", ", ".join(scan.loads)),
            ("tags", ", ".join(scan.tags)),
            ("sha256", scan.sha256),
        ]
    )
    for binary in scan.binaries:
        if binary.fatbin or binary.embedded or binary.runpath:
            click.echo()
            display.headline(binary.path)
            _show_known_fields(
                [
                    ("code", _raw_code(binary.fatbin)),
                    ("among its data", _raw_code(binary.embedded)),
                    ("runpath", "\n".join(binary.runpath)),
                ]
            )


def _raw_code(kernels: Kernels | None) -> str:
    return str(kernels.all_code()) if kernels else ""


def _show_known_fields(fields: list[tuple[str, str]]) -> None:
    display.show_fields((name, value) for name, value in fields if value)
