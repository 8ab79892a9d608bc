"""What an environment needs in its variables, as scripts for conda and as values for `run`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from envbuilder.cuda.names import ALL_LIBRARIES, DRIVER_FILES
from envbuilder.environment.cuda_links import LIBRARY_FOLDER, XLA_FOLDER, gather_cuda
from envbuilder.environment.layout import OWN_FOLDER, WINDOWS
from envbuilder.frameworks.tensorflow import xla
from envbuilder.frameworks.variables import default_variables, defaults_under_wsl, uses_xla
from envbuilder.machine.host import is_wsl
from envbuilder.machine.probe import DRIVER_FOLDERS
from envbuilder.model.stack import PartialStack
from envbuilder.system.templates import load_template, render

SCRIPT_STEM = "envbuilder"  # of our scripts among those of conda's packages
LOADER_CACHE = Path("/etc/ld.so.cache")
_PHASES = ("activate", "deactivate")
_SCRIPT_SUFFIXES = ("bat", "ps1") if WINDOWS else ("sh", "fish")
# What `envbuilder shell` has bash and zsh read in place of the user's own files, and the template of each.
_START_FILES = {"bashrc": "bashrc", ".zshenv": "zshrc", ".zshrc": "zshrc"}
_WINDOWS_PROGRAM_FOLDERS = ("", "Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin")


class VariableChange(NamedTuple):
    """One thing that activation does to a variable."""

    action: Literal["set", "default", "prepend", "append"]  # a default is set only where the variable is unset or empty
    name: str
    value: str
    separator: str = ""  # between an added value and the earlier one
    # With this, it is done only while that file exists and the loader knows no driver. Each activation looks anew.
    for_driver: str = ""

    def applied_to(self, earlier: str) -> str:
        """Return the variable's new value. `earlier` is empty if it was unset."""
        if self.action == "set" or not earlier:
            return self.value
        if self.action == "default":
            return earlier
        return self.separator.join([self.value, earlier] if self.action == "prepend" else [earlier, self.value])


def variable_changes(prefix: Path, variables: Mapping[str, str], stack: PartialStack) -> list[VariableChange]:
    """Return what our activation adds to conda's own. `variables` are the manifest's."""
    changes = _changes_for_any_prefix(variables, stack)
    if is_wsl():
        changes += [VariableChange("default", name, value) for name, value in defaults_under_wsl(stack).items()]
    if not WINDOWS:
        changes.append(VariableChange("prepend", "LD_LIBRARY_PATH", str(prefix / LIBRARY_FOLDER), ":"))
    # Of two flags, XLA takes the last. Ours wins over a stale one in the user's shell, but not over the manifest's.
    if (prefix / XLA_FOLDER).is_dir() and _needs_xla_folder(variables, stack):
        changes.append(VariableChange("append", xla.FLAGS_VARIABLE, xla.data_folder_flag(prefix / XLA_FOLDER), " "))
    return changes


def _needs_xla_folder(variables: Mapping[str, str], stack: PartialStack) -> bool:
    return uses_xla(stack.versions) and xla.DATA_FOLDER_FLAG not in variables.get(xla.FLAGS_VARIABLE, "")


def _changes_for_any_prefix(variables: Mapping[str, str], stack: PartialStack) -> list[VariableChange]:
    changes = [VariableChange("set", name, value) for name, value in variables.items()]
    for name, default in default_variables(stack.versions).items():
        if name not in variables:
            changes.append(VariableChange("default", name, default.value))
    if not WINDOWS:  # detection looks in these, so the framework must too
        for folder in DRIVER_FOLDERS:
            changes.append(
                VariableChange("append", "LD_LIBRARY_PATH", folder, ":", f"{folder}/{DRIVER_FILES['linux']}")
            )
    return changes


def program_folders(prefix: Path) -> list[str]:
    """Return the folders that conda itself puts on PATH."""
    folders = _WINDOWS_PROGRAM_FOLDERS if WINDOWS else ("bin",)
    return [str(prefix / folder) for folder in folders]


def all_changes(prefix: Path, variables: Mapping[str, str], stack: PartialStack) -> list[VariableChange]:
    """Return our changes, and those that conda itself makes."""
    return [
        *variable_changes(prefix, variables, stack),
        VariableChange("prepend", "PATH", os.pathsep.join(program_folders(prefix)), os.pathsep),
        VariableChange("set", "CONDA_PREFIX", str(prefix)),
    ]


def activated(
    prefix: Path, variables: Mapping[str, str], base: Mapping[str, str], stack: PartialStack
) -> dict[str, str]:
    """Return the variables in `base` as they would be with the prefix activated."""
    without_home = {name: value for name, value in base.items() if name != "PYTHONHOME"}
    return applied(all_changes(prefix, variables, stack), without_home)


def applied(changes: Sequence[VariableChange], base: Mapping[str, str]) -> dict[str, str]:
    """Return the variables in `base` after these changes."""
    env = dict(base)
    for change in changes:
        name = change.name.upper() if WINDOWS else change.name
        if not change.for_driver or _is_only_driver(change.for_driver):
            env[name] = change.applied_to(env.get(name, ""))
    return env


def _is_only_driver(path: str) -> bool:
    """Return whether a driver's library exists, and the loader has none of its own to prefer."""
    if not os.path.exists(path):
        return False
    return not (LOADER_CACHE.exists() and DRIVER_FILES["linux"].encode() in LOADER_CACHE.read_bytes())


def load_templates() -> None:
    """Load what `prepare` renders. Jinja is slow to import and to compile, so call this while waiting for something."""
    for suffix in _SCRIPT_SUFFIXES:
        load_template(f"activation.{suffix}")


def prepare(prefix: Path, variables: Mapping[str, str], stack: PartialStack) -> None:
    """Make a prefix ready to be activated: gather its CUDA under .envbuilder/, and write the scripts."""
    (prefix / OWN_FOLDER).mkdir(exist_ok=True)
    gather_cuda(prefix)
    _write_scripts(prefix, variable_changes(prefix, variables, stack))
    if not WINDOWS:
        for name, template in _START_FILES.items():
            (prefix / OWN_FOLDER / name).write_text(render(template, file=name))


def _write_scripts(prefix: Path, changes: list[VariableChange]) -> None:
    """Write the scripts that conda runs when it activates and deactivates the prefix."""
    names = list(dict.fromkeys(change.name for change in changes))
    for phase in _PHASES:
        folder = prefix / "etc" / "conda" / f"{phase}.d"
        folder.mkdir(parents=True, exist_ok=True)
        for suffix in _SCRIPT_SUFFIXES:
            text = render(f"activation.{suffix}", phase=phase, changes=changes, names=names, prefix=prefix)
            # Windows PowerShell reads a script without a byte-order mark in the legacy code page.
            encoding = "utf-8-sig" if suffix == "ps1" else "utf-8"
            (folder / f"{SCRIPT_STEM}.{suffix}").write_text(text, encoding, errors="surrogateescape")


def stock_script(variables: Mapping[str, str], stack: PartialStack) -> str:
    """Return a shell script that does the work of `prepare` in a Linux prefix that another tool installed."""
    changes = _changes_for_any_prefix(variables, stack)
    names = list(dict.fromkeys([*(change.name for change in changes), "LD_LIBRARY_PATH", xla.FLAGS_VARIABLE]))
    scripts = {phase: render("activation.sh", phase=phase, changes=changes, names=names) for phase in _PHASES}
    # The prefix is not known yet, so these two are left for the shell to expand.
    xla_flag = f"{xla.DATA_FOLDER_FLAG}='$CONDA_PREFIX/{XLA_FOLDER}'"
    scripts["activate"] += _line_that_prepends("LD_LIBRARY_PATH", f"$CONDA_PREFIX/{LIBRARY_FOLDER}", ":")
    if _needs_xla_folder(variables, stack):
        scripts["activate"] += _line_that_appends(xla.FLAGS_VARIABLE, xla_flag, " ")
    return render("link-cuda.sh", stems=ALL_LIBRARIES, scripts=scripts)


def _line_that_prepends(name: str, shell_text: str, separator: str) -> str:
    earlier_if_any = "${" + f"{name}:+{separator}${name}" + "}"
    return f'export {name}="{shell_text}{earlier_if_any}"\n'


def _line_that_appends(name: str, shell_text: str, separator: str) -> str:
    earlier_if_any = "${" + f"{name}:+${name}{separator}" + "}"
    return f'export {name}="{earlier_if_any}{shell_text}"\n'
