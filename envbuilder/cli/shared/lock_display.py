"""Show what became of the locks."""

import os
from pathlib import Path

from envbuilder.cli.shared import display
from envbuilder.commands.lock import LockResult
from envbuilder.locking.lockset import LockSet
from envbuilder.model.findings import without_repeated_notes


def show_locks(result: LockResult) -> None:
    """Print what became of each lock. The notes about a stack are given once, when it is chosen."""
    fresh = [lock_set for lock_set in result.sets if not lock_set.stale]
    for lock_set in fresh:
        for lock in lock_set.locks.values():
            fate = _what_became_of(lock_set, lock.path, result.is_dry_run)
            display.say(f"{os.path.relpath(lock.path)} {fate}: {lock.stack}")
        for line in lock_set.changes:
            display.say(line, label="  ")
    findings = result.findings if result.has_new_stack else without_repeated_notes(result.findings)
    if fresh:
        display.show_findings_after_result(findings)
    else:
        display.show_findings(findings)


def _what_became_of(lock_set: LockSet, path: Path, is_dry_run: bool) -> str:
    if not lock_set.is_rewritten:
        return "is up to date"
    action = "updated" if path.relative_to(lock_set.folder).as_posix() in lock_set.as_read else "created"
    return f"would be {action}" if is_dry_run else f"was {action}"
