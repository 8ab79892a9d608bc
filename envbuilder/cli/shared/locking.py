"""The options of commands that lock, and the display of their locks."""

from __future__ import annotations

import os
from pathlib import Path
from typing import get_args

import click

from envbuilder.cli.shared import display, options
from envbuilder.commands.lock import LockResult
from envbuilder.locking.lockset import LockSet
from envbuilder.locking.refresh import UPGRADE_ALL, LockOptions
from envbuilder.model.findings import without_notes
from envbuilder.model.kinds import Solver

lock_options = options.gathered(
    "locking",
    LockOptions,
    click.option(
        "--upgrade",
        multiple=True,
        is_flag=False,
        flag_value=UPGRADE_ALL,
        metavar="[PKG]",
        help="Let go of all pins, or of PKG's.",
    ),
    click.option(
        "--solver",
        type=click.Choice(get_args(Solver)),
        default="rattler",
        help="rattler with uv, or stock conda-lock.",
    ),
    options.offline,
)


def show_locks(result: LockResult) -> None:
    """Print what became of each lock. The notes about a stack are given once, when it is chosen."""
    fresh = [lock_set for lock_set in result.sets if not lock_set.stale]
    for lock_set in fresh:
        for lock in lock_set.locks.values():
            display.say(f"{os.path.relpath(lock.path)} {_what_became_of(lock_set, lock.path)}: {lock.stack}")
        for line in lock_set.changes:
            display.say(line, label="  ")
    findings = result.findings if result.has_new_stack else without_notes(result.findings)
    if fresh:
        display.show_findings_after_result(findings)
    else:
        display.show_findings(findings)


def _what_became_of(lock_set: LockSet, path: Path) -> str:
    if not lock_set.is_rewritten:
        return "is up to date"
    return "was updated" if path.relative_to(lock_set.folder).as_posix() in lock_set.as_read else "was created"
