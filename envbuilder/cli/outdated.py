"""`envbuilder outdated`."""

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.package_display import show_columns, show_heading, target_option
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.commands.outdated import Newer, OutdatedResult, outdated
from envbuilder.locking.holds import Hold
from envbuilder.project.manifest import find_manifest

_STATUSES = {"available": "", "on-request": "only if asked for", "unneeded": "no longer needed"}


@click.command("outdated")
@options.name
@target_option
@options.no_build
@options.as_json
def command(name: str | None, target: str | None, no_build: bool, as_json: bool) -> None:
    """Show the locked packages that have newer releases, and what holds each back. Changes nothing."""
    with ConsoleProgress() as progress:
        result = outdated(find_manifest(), name, target, no_build, progress)
    display.show(result, as_json, _show_outdated)


def _show_outdated(result: OutdatedResult) -> None:
    show_heading(result.opened)
    if result.newer:
        show_columns(["Package", "Locked", "Upgrade", "Newest", "Held back by"], list(map(_row, result.newer)))
    else:
        display.say(f"None of the {result.compared} packages that were compared has a newer release.")
    held = [(each, each.hold) for each in result.newer if each.hold]
    if held:
        click.echo()
    for each, hold in held:
        display.say(f"{each.package.name} {each.newest}: {hold.evidence}")
    if any(each.upgraded != each.package.version for each in result.newer):
        click.echo()
        display.say(f"`envbuilder lock {result.opened.lock_set.name} --upgrade` locks the versions under Upgrade.")
    display.show_findings_after_result(result.findings)


def _row(newer: Newer) -> list[str]:
    package = newer.package
    upgrade = newer.upgraded if newer.upgraded and newer.upgraded != package.version else "-"
    remark = _holder(newer.hold) if newer.hold else _STATUSES[newer.status]
    return [package.name, package.version, upgrade, newer.newest, remark]


def _holder(hold: Hold) -> str:
    names = ", ".join(hold.holders)
    if hold.kind == "package":
        return names or "a package"
    if hold.kind == "python":
        return "Python"
    kind = "GPU" if hold.kind == "gpu" else hold.kind
    return f"the {kind} of {names}" if names else f"the {kind}"
