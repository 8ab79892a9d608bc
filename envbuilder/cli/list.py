"""`envbuilder list`."""

import click

from envbuilder.cli.shared import display, options
from envbuilder.commands.list import ListedBuild, ListResult, list_environments


@click.command("list")
@options.as_json
def command(as_json: bool) -> None:
    """List the installed environments."""
    display.show(list_environments(), as_json, _show_list)


def _show_list(result: ListResult) -> None:
    if not result.builds and not result.findings:
        display.say("There are no environments. Make one with `envbuilder create tf-gpu`.")
    for index, build in enumerate(result.builds):
        if index:
            click.echo()
        _show_build(build)
    display.show_findings(result.findings)


def _show_build(build: ListedBuild) -> None:
    """Print a block and not a row, since two paths do not fit on one line."""
    environment = build.installation.environment
    display.headline(f"{environment.name}: {_status(build)}")
    display.show_fields(
        [
            ("stack", str(build.installation.stack)),
            ("project", str(environment.project)),
            ("folder", str(build.installation.path)),
        ]
    )
    if build.findings:
        display.show_briefly(build.findings[0], place=None if environment.is_orphan else environment.project)


def _status(build: ListedBuild) -> str:
    if build.gpu_verified:
        status = "verified on this GPU"
    elif build.verified_on and build.status != "failed":
        status = "not verified here"
    elif build.status == "verified":
        status = "verified on the CPU only"
    else:
        status = build.status
    return f"{status}, orphan" if build.installation.environment.is_orphan else status
