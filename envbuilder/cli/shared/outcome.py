"""Print what `create`, `install`, `add` and `verify` did: the result first, then the checks, then the notes."""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

import click

from envbuilder.cli.shared import display
from envbuilder.environment.layout import python_of
from envbuilder.environment.project_links import USUAL_NAME
from envbuilder.model.findings import without_repeated_notes
from envbuilder.model.steps import Step, worst_of
from envbuilder.verify.result import Outcome

_LONGEST_DETAIL = 200
_NAME_WIDTH = 12  # at least
_BUT_FOR_IMPORTS = ", but not all its packages import"


def show_build(outcome: Outcome, with_notes: bool = True) -> None:
    """Print the outcome of building. Notes about the stack are left out if nothing was done, or on request."""
    if outcome.failed:
        kept = "The build is kept; what was there before is unchanged." if outcome.changed else "Nothing was changed."
        display.headline(f"{outcome.name} failed verification. {kept}", "red")
    else:
        state = f"{outcome.name} is {'ready' if outcome.changed else 'up to date'}"
        if outcome.has_failed_imports:
            verified = " and GPU verified" if outcome.gpu_verified else ""
            display.headline(f"{outcome.name} is installed{verified}{_BUT_FOR_IMPORTS}", "yellow")
        elif outcome.gpu_verified:
            display.headline(f"{state}: GPU verified", "green")
        else:
            display.headline(state)
        display.show_fields(_how_to_use(outcome))
    _show_steps(outcome)
    findings = outcome.findings
    if not with_notes or not (outcome.changed or outcome.log):
        findings = without_repeated_notes(findings)
    display.show_findings_after_result(findings)


def show_verification(outcome: Outcome) -> None:
    """Print the outcome of `verify`."""
    verified = [name for name, part in outcome.parts.items() if part.gpu_verified]
    but = _BUT_FOR_IMPORTS if outcome.has_failed_imports else ""
    if outcome.gpu_verified:
        display.headline(f"{outcome.name} passed: GPU verified{but}", "yellow" if but else "green")
    elif any(step.status == "failed" for step in outcome.steps):
        display.headline(f"{outcome.name} failed verification", "red")
    elif verified:
        display.headline(f"{outcome.name} passed on {len(verified)} of {len(outcome.parts)} kinds of node{but}")
    elif outcome.has_run:
        display.headline(f"{outcome.name} passed on the CPU{but}")
    else:
        display.headline(f"{outcome.name} was not verified")
    _show_steps(outcome)
    display.show_findings_after_result(outcome.findings)


def _how_to_use(outcome: Outcome) -> Iterator[tuple[str, str]]:
    parts = list(outcome.parts.values()) or [outcome]
    for part in parts:
        yield "stack", str(part.stack)
    if outcome.chosen_for:
        machines = "; ".join(map(str, outcome.chosen_for))
        if any(item.code == "package-holds-back" for item in outcome.findings):
            yield "why", f"the newest that your packages allow and that runs on {machines} (see the note below)"
        else:
            yield "why", f"the newest within your constraints that runs on {machines} (see `envbuilder plan --why`)"
    else:
        yield "why", f"it is the locked one; `envbuilder create {outcome.name} --upgrade` chooses again"
    yield "run", f"envbuilder run {outcome.name} -- python train.py"
    yield "shell", f"envbuilder shell {outcome.name}"
    conda = _users_conda()
    for part in parts:
        if conda:
            yield "activate", f"{conda} activate {_quoted(part.prefix)}"
        else:
            yield "folder", str(part.prefix)
    for part in parts:
        if part.link:
            yield "editor", _link_for_editors(part.link)
    if outcome.files:
        folder = os.path.relpath(os.path.commonpath([path.parent for path in outcome.files]))
        yield "commit", f"the manifest and {folder}, whose environment.yml gives each pin's reason"


def _link_for_editors(link: Path) -> str:
    """Return the Python to give to an editor, and say so if the usual link is not this environment's."""
    python = str(python_of(Path(link.name)))
    is_passed_over = link.name != USUAL_NAME and os.path.lexists(link.with_name(USUAL_NAME))
    return f"{python} ({USUAL_NAME} is another environment, and was left alone)" if is_passed_over else python


def _users_conda() -> str | None:
    """Return the conda program that this user can activate with; None if they have none."""
    if os.environ.get("CONDA_EXE"):  # set by `conda init`, which need not put the program on PATH
        return "conda"
    return next((name for name in ("conda", "mamba", "micromamba") if shutil.which(name)), None)


def _quoted(path: Path) -> str:
    return f'"{path}"' if os.name == "nt" else shlex.quote(str(path))


def _show_steps(outcome: Outcome) -> None:
    """Print a table if there are several parts, or else the steps that have just run."""
    if outcome.parts and all(part.steps for part in outcome.parts.values()):
        click.echo()
        by_part = {name: _statuses(part.steps) for name, part in outcome.parts.items()}
        columns = list(dict.fromkeys(column for statuses in by_part.values() for column in statuses))
        rows = []
        for name, part in outcome.parts.items():
            release = ", ".join(part.stack.versions.values()) if part.log else ""
            rows.append([name, release, *(by_part[name].get(column, "") for column in columns)])
        display.show_table(["", "Release", *columns], rows)
    elif outcome.log:
        click.echo()
        width = max(_NAME_WIDTH, *(len(step.name) + 1 for step in outcome.steps))
        for step in outcome.steps:
            status, name = f"{step.status:<8}", f" {step.name:<{width}} "
            detail = step.detail.partition("\n")[0][:_LONGEST_DETAIL]
            display.say(detail, f"  {status}{name}", styled_label=f"  {display.coloured(step.status, status)}{name}")


def _statuses(steps: list[Step]) -> dict[str, str]:
    """Return the status for each column of the table. Of several frameworks each has one, for its worst step."""
    by_column: dict[str, list[Step]] = {}
    for step in steps:
        by_column.setdefault(step.name.partition(":")[0], []).append(step)
    return {column: worst_of(alike).status for column, alike in by_column.items()}
