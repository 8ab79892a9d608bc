"""What the activation scripts of conda packages, such as GDAL's, do to the variables."""

import json
import sys
from pathlib import Path

from envbuilder.environment import launch
from envbuilder.environment.activation import VariableChange
from envbuilder.model.errors import PackageError
from envbuilder.system import processes

_PRINT_VARIABLES = "import json, os; print(json.dumps(dict(os.environ)))"
_SECONDS = 60
# The shell that reads the scripts sets these, or the Python that reports on it.
_INCIDENTAL = ("_", "PWD", "OLDPWD", "SHLVL", "PS1", "LC_CTYPE", "PROMPT", "__CF_USER_TEXT_ENCODING")
_STAND_IN = "envbuilder-earlier-value"


def after_scripts(prefix: Path, variables: dict[str, str]) -> dict[str, str]:
    """Return the variables as the packages' scripts leave them."""
    if not launch.activation_scripts(prefix):
        return variables
    given = dict(variables)
    command = launch.command_line(prefix, [sys.executable, "-I", "-S", "-c", _PRINT_VARIABLES], given)
    status, output, errors = processes.run(command, env=given, timeout=_SECONDS)
    if status != 0 or not output:
        problem = f"a package's activation script did not finish: {errors.strip()[-200:] or 'it gave no reason'}"
        raise PackageError(problem, hint=f"see {prefix / 'etc' / 'conda' / 'activate.d'}")
    shown: dict[str, str] = json.loads(output)
    incidental = {name: variables[name] for name in _INCIDENTAL if name in variables}
    return {name: value for name, value in shown.items() if name not in _INCIDENTAL} | incidental


def changes_by_scripts(prefix: Path, variables: dict[str, str]) -> list[VariableChange]:
    """Return what the scripts do, for a program that cannot run them. Scripts that fail do nothing.

    They run a second time with a stand-in for each variable that was unset, to show what they do to a user's value.
    """
    try:
        first = after_scripts(prefix, variables)
        changed = [name for name, value in first.items() if value != variables.get(name)]
        earlier = {name: variables.get(name) or _STAND_IN for name in changed}
        second = after_scripts(prefix, variables | earlier) if changed else {}
    except PackageError:
        return []
    return [_change(name, first[name], earlier[name], second.get(name, "")) for name in changed]


def _change(name: str, value: str, earlier: str, later: str) -> VariableChange:
    """Return the change that gives an unset variable `value`, and turns `earlier` into `later`."""
    if later == earlier:
        return VariableChange("default", name, value)
    if later.endswith(earlier):
        added = later.removesuffix(earlier)
        return VariableChange("prepend", name, added[:-1], separator=added[-1])
    if later.startswith(earlier):
        added = later.removeprefix(earlier)
        return VariableChange("append", name, added[1:], separator=added[0])
    return VariableChange("set", name, value)
