"""`envbuilder export`."""

from pathlib import Path

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.building import DependencyGroupFlags, dependency_group_options
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.commands.export import ExportResult, export
from envbuilder.project.manifest import find_manifest


@click.command("export")
@options.name
@click.option(
    "--output", "-o", type=click.Path(path_type=Path, file_okay=False), help="The folder; export/NAME by default."
)
@dependency_group_options
@options.as_json
def command(name: str | None, output: Path | None, grouping: DependencyGroupFlags, as_json: bool) -> None:
    """Write the locks for conda, pip and uv, with files for Docker, Apptainer and Slurm."""
    with ConsoleProgress() as progress:
        result = export(find_manifest(), name, output, grouping.choice(), progress)
    display.show(result, as_json, _show_export)


def _show_export(result: ExportResult) -> None:
    display.show_written(result.files)
    display.show_findings_after_result(result.findings)
