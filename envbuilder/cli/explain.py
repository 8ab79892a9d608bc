"""`envbuilder explain`."""

import click

from envbuilder.cli.shared import display, options
from envbuilder.commands.explain import ExplainResult, explain


@click.command("explain")
@click.argument("code", required=False)
@options.as_json
def command(code: str | None, as_json: bool) -> None:
    """Explain a finding's code, or list them all."""
    display.show(explain(code), as_json, _show_explanations)


def _show_explanations(result: ExplainResult) -> None:
    if not result.asked:
        display.show_table(["Code", "Cause"], sorted([code, entry.cause] for code, entry in result.codes.items()))
        return
    for code, entry in result.codes.items():
        click.echo(f"{click.style(code, bold=True)} (cause: {entry.cause})")
        display.say(entry.explanation, label="  ")
        if entry.fix:
            display.say(entry.fix, label="  fix: ")
