"""Activate an environment in a shell that is already running, and undo that, by text for the shell to evaluate."""

import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from envbuilder.environment import launch
from envbuilder.environment.layout import WINDOWS
from envbuilder.model.errors import InputError, did_you_mean
from envbuilder.system.templates import render

Shell = Literal["bash", "zsh", "fish", "powershell", "direnv"]
SHELLS: tuple[Shell, ...] = get_args(Shell)
Assignments = dict[str, str | None]  # None unsets the variable

UNDO_VARIABLE = "_ENVBUILDER_UNDO"  # in JSON, each changed variable's value before and after
_OTHER_NAMES: dict[str, Shell] = {"sh": "bash", "dash": "bash", "ksh": "bash", "pwsh": "powershell"}
_SCRIPT_SUFFIXES = {"fish": "fish", "powershell": "ps1"}  # the others read sh
_VARIABLE_NAME = r"[A-Za-z_][A-Za-z0-9_]*"


class _Replacement(NamedTuple):
    before: str | None
    after: str | None

    def undone(self, now: str | None) -> str | None:
        """Return the variable's value without our change. What the user has done to it since stays."""
        if now == self.after:
            return self.before
        if not now or not self.after:
            return now
        for separator in (os.pathsep, " "):  # the user may have added to a list of folders or flags
            padded, ours = (f"{separator}{text}{separator}" for text in (now, self.after))
            if ours in padded:
                earlier = f"{separator}{self.before}{separator}" if self.before else separator
                return padded.replace(ours, earlier, 1)[1:-1]
        return now


def shell_named(name: str) -> Shell:
    """Return the shell that --shell means, or raise."""
    if shell := _shell_of_program(name):
        return shell
    hint = did_you_mean(name, SHELLS, f"give one of {', '.join(SHELLS)}; in any other, use `envbuilder shell`")
    raise InputError(f"{name!r} is not a shell that can be activated", hint=hint)


def detect_shell() -> Shell:
    """Return the shell that started this process, or failing that the user's login shell."""
    if os.environ.get("DIRENV_IN_ENVRC"):
        return "direnv"
    if WINDOWS and launch.is_in_powershell():
        return "powershell"
    if shell := _shell_of_program(_parent_program()) or _shell_of_program(os.environ.get("SHELL", "")):
        return shell
    hint = f"give --shell with one of {', '.join(SHELLS)}; in any other, use `envbuilder shell`"
    raise InputError("this shell is not one that can be activated", hint=hint)


def _shell_of_program(program: str) -> Shell | None:
    name = Path(program).name.lower().removeprefix("-").removesuffix(".exe")  # a login shell's starts with a dash
    return next((shell for shell in SHELLS if shell == name), _OTHER_NAMES.get(name))


def _parent_program() -> str:
    """Return the name of the program that started this one; empty if that cannot be told."""
    parent = str(os.getppid())
    try:
        if sys.platform == "darwin":
            import subprocess

            return subprocess.run(["ps", "-o", "comm=", "-p", parent], capture_output=True, text=True).stdout.strip()
        return Path("/proc", parent, "comm").read_text(errors="replace").strip()
    except OSError:
        return ""


def deactivated(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables as they would be had `activate` not been used."""
    restored: Assignments = {name: value for name, value in variables.items() if name != UNDO_VARIABLE}
    try:
        for name, values in json.loads(variables.get(UNDO_VARIABLE) or "{}").items():
            if not all(isinstance(value, str | None) for value in values):
                raise TypeError(name)
            restored[name] = _Replacement(*values).undone(variables.get(name))
    except (ValueError, TypeError, AttributeError):
        problem = f"{UNDO_VARIABLE} does not hold what `envbuilder activate` put there"
        raise InputError(problem, hint="unset it, or start a new shell") from None
    return {name: value for name, value in restored.items() if value is not None}


def with_undo(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str]:
    """Return the variables in `after`, and the one from which `deactivated` gets back to `before`."""
    replacements = {name: _Replacement(before.get(name), value) for name, value in assignments(before, after).items()}
    return {**after, UNDO_VARIABLE: json.dumps(replacements)}


def assignments(now: Mapping[str, str], wanted: Mapping[str, str]) -> Assignments:
    """Return what a shell must set and unset to get from one set of variables to another."""
    names = [name for name in sorted({*now, *wanted}) if re.fullmatch(_VARIABLE_NAME, name)]
    return {name: wanted.get(name) for name in names if wanted.get(name) != now.get(name)}


def script(shell: Shell, wanted: Assignments, watched: list[Path]) -> str:
    """Return the text that makes these assignments. direnv evaluates it anew when one of the `watched` changes."""
    watched_paths = [str(path) for path in watched] if shell == "direnv" else []
    return render(f"assignments.{_SCRIPT_SUFFIXES.get(shell, 'sh')}", assignments=wanted, watched=watched_paths)
