"""What an environment needs in its variables, as scripts for conda and as values for `run`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envbuilder.cuda.names import ALL_LIBRARIES
from envbuilder.environment.layout import OWN_FOLDER, site_packages_of
from envbuilder.frameworks.tensorflow.recipes import DEFAULT_VARIABLES
from envbuilder.system.templates import load, render

WINDOWS = sys.platform == "win32"
_PHASES = ("activate", "deactivate")
_SCRIPT_KINDS = ("bat", "ps1") if WINDOWS else ("sh", "fish")
_DLL_HOOK = (
    "import os, sys; sys._envbuilder_dlls = [os.add_dll_directory(p) "
    "for p in [os.path.join(sys.prefix, 'Library', 'bin')]"
    " if hasattr(os, 'add_dll_directory') and os.path.isdir(p)]\n"
)


class VariableChange(NamedTuple):
    how: str  # set, default (only if unset) or prepend
    name: str
    value: str
    separator: str = ""


def _xla_quoted(path: Path) -> str:
    """XLA splits its flags at spaces, and reads quotes much as a shell does."""
    text = path.as_posix()
    if not re.search(r"""[\s'"]""", text):
        return text
    return f"'{text}'" if "'" not in text else '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def _plain_changes(variables: Mapping[str, str]) -> list[VariableChange]:
    found = [VariableChange("set", name, value) for name, value in variables.items()]
    return found + [
        VariableChange("default", name, default.value)
        for name, default in DEFAULT_VARIABLES.items()
        if name not in variables
    ]


def variable_changes(prefix: Path, variables: Mapping[str, str]) -> list[VariableChange]:
    own, found = prefix / OWN_FOLDER, _plain_changes(variables)
    if not WINDOWS:
        found.append(VariableChange("prepend", "LD_LIBRARY_PATH", str(own / "lib"), ":"))
    if (own / "cuda").is_dir():
        found.append(
            VariableChange("prepend", "XLA_FLAGS", f"--xla_gpu_cuda_data_dir={_xla_quoted(own / 'cuda')}", " ")
        )
    return found


def program_folders(prefix: Path) -> list[str]:
    """What conda itself puts on PATH."""
    windows = ("", "Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin")
    return [str(prefix / folder) for folder in (windows if WINDOWS else ["bin"])]


def activated(prefix: Path, variables: Mapping[str, str], base: Mapping[str, str]) -> dict[str, str]:
    env = {name: value for name, value in base.items() if name != "PYTHONHOME"}
    path = VariableChange("prepend", "PATH", os.pathsep.join(program_folders(prefix)), os.pathsep)
    for how, name, value, separator in (
        *variable_changes(prefix, variables),
        path,
        VariableChange("set", "CONDA_PREFIX", str(prefix)),
    ):
        name = name.upper() if WINDOWS else name
        if how == "prepend" and env.get(name):
            env[name] = value + separator + env[name]
        elif how != "default" or not env.get(name):
            env[name] = value
    return env


def _link(source: Path, link: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(link):
        return
    if WINDOWS:
        import shutil

        shutil.copy2(source, link)  # a symbolic link needs a privilege there
    else:
        link.symlink_to(os.path.relpath(source.parent.resolve() / source.name, link.parent.resolve()))


def stock_script(variables: Mapping[str, str]) -> str:
    """A shell script that does the work of `prepare` in a Linux prefix that another tool installed."""

    listed = _plain_changes(variables)
    names = [*(change.name for change in listed), "LD_LIBRARY_PATH", "XLA_FLAGS"]
    scripts = {phase: render("activation.sh", phase=phase, changes=listed, names=names) for phase in _PHASES}
    scripts["activate"] += (
        'export LD_LIBRARY_PATH="$CONDA_PREFIX/.envbuilder/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"\n'
        "export XLA_FLAGS=\"--xla_gpu_cuda_data_dir='$CONDA_PREFIX/.envbuilder/cuda'${XLA_FLAGS:+ $XLA_FLAGS}\"\n"
    )
    return render("link-cuda.sh", stems=ALL_LIBRARIES, scripts=scripts)


def load_templates() -> None:
    """Worth calling while something else is waited for: Jinja is slow to import and to compile."""

    for kind in _SCRIPT_KINDS:
        load(f"activation.{kind}")


def prepare(prefix: Path, variables: Mapping[str, str]) -> None:
    """Gather the CUDA libraries and XLA's tools under .envbuilder/, and write the scripts."""

    own, sites = prefix / OWN_FOLDER, site_packages_of(prefix)
    own.mkdir(exist_ok=True)
    vendor = [folder for site in sites for folder in sorted(site.glob("nvidia/*"))]
    for folder in () if WINDOWS else (*(package / "lib" for package in vendor), prefix / "lib"):
        for library in folder.iterdir() if folder.is_dir() else ():
            if re.match(rf"lib({'|'.join(ALL_LIBRARIES)}).*\.so", library.name):
                _link(library, own / "lib" / library.name)
    roots = [prefix / "Library", prefix, *vendor]
    program = ".exe" if WINDOWS else ""
    for tool in (root / "bin" / (name + program) for root in roots for name in ("ptxas", "nvlink")):
        if tool.is_file():
            _link(tool, own / "cuda" / "bin" / tool.name)
            _link(tool, prefix / ("Library/bin" if WINDOWS else "bin") / tool.name)
    for bitcode in (root / place / "libdevice.10.bc" for root in roots for place in ("lib", "bin", "nvvm/libdevice")):
        if bitcode.is_file():
            _link(bitcode, own / "cuda" / "nvvm" / "libdevice" / bitcode.name)
    for site in sites if WINDOWS else ():
        (site / "envbuilder-dlls.pth").write_text(_DLL_HOOK)  # from 3.8, Python ignores PATH for extensions' DLLs
    listed = variable_changes(prefix, variables)
    values = {"changes": listed, "names": list(dict.fromkeys(change.name for change in listed)), "prefix": prefix}
    for phase in _PHASES:
        folder = prefix / "etc" / "conda" / f"{phase}.d"
        folder.mkdir(parents=True, exist_ok=True)
        for kind in _SCRIPT_KINDS:
            text = render(f"activation.{kind}", phase=phase, **values)
            # Windows PowerShell reads a script without a byte-order mark in the legacy code page.
            (folder / f"envbuilder.{kind}").write_text(
                text, "utf-8-sig" if kind == "ps1" else "utf-8", "surrogateescape"
            )
    if not WINDOWS:
        (own / "bashrc").write_text(render("bashrc"))
