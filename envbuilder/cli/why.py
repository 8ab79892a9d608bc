"""`envbuilder why`."""

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.package_display import show_heading, show_trees, target_option
from envbuilder.commands.why import WhyResult, why
from envbuilder.project.manifest import find_manifest


@click.command("why")
@click.argument("package", metavar="PKG")
@click.option("--env", "name", metavar="NAME", help="The environment whose lock is read.")
@target_option
@options.as_json
def command(package: str, name: str | None, target: str | None, as_json: bool) -> None:
    """Show what needs a locked package, up to what the project or the stack asks for."""
    display.show(why(find_manifest(), name, target, package), as_json, _show_why)


def _show_why(result: WhyResult) -> None:
    show_heading(result.opened)
    show_trees(result.trees, label="needed by ")
    display.show_findings_after_result(result.findings)
