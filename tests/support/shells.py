"""Have a real shell run our activation script, and say what its variables then hold."""

import json
import os
import shutil
import sys
from pathlib import Path

from envbuilder.environment.activation import VariableChange
from envbuilder.system.templates import render
from tests.support.files import write_script
from tests.support.real import sh

SHOW_VARIABLES = "import json, os; print(json.dumps(dict(os.environ)))"
# What NVIDIA's installer tells people to put in their start-up files. fish reads these lines too.
SYSTEM_CUDA_FIRST = """
export PATH="/usr/local/cuda/bin:$PATH"
export LD_LIBRARY_PATH="/usr/local/cuda/lib64:$LD_LIBRARY_PATH"
export XLA_FLAGS=--xla_gpu_cuda_data_dir=/usr/local/cuda
"""
# For each shell: the suffix of its scripts, and its command that reads one.
SHELLS = {"sh": ("sh", "."), "bash": ("sh", "."), "fish": ("fish", "source"), "pwsh": ("ps1", ".")}


def script_that_sets(texts, suffix):
    """Our activation script for the variables V0, V1 and so on, and their names."""
    names = [f"V{number}" for number in range(len(texts))]
    changes = [VariableChange("set", name, text) for name, text in zip(names, texts, strict=True)]
    return render(f"activation.{suffix}", phase="activate", changes=changes, names=names), names


def bare_variables(program, home):
    """The least that any of the shells needs."""
    dotnet = str(Path(program).parents[1] / "lib" / "dotnet")
    needed = {"DOTNET_ROOT": dotnet, "POWERSHELL_TELEMETRY_OPTOUT": "1", "LANG": "C.UTF-8"}
    return {"HOME": str(home), "PATH": os.defpath} | needed


def variables_after_each(scripts, program, variables, folder):
    """Have the shell `program` read the scripts in turn, and return its variables after each."""
    suffix, source = SHELLS[Path(program).name]
    (folder / "show.py").write_text(SHOW_VARIABLES)
    for number, script in enumerate(scripts):
        (folder / f"{number}.{suffix}").write_text(script, encoding="utf-8")
    line = "; ".join(f"{source} ./{number}.{suffix}; {sys.executable} -S show.py" for number in range(len(scripts)))
    return [json.loads(shown) for shown in sh(program, "-c", line, env=variables, cwd=folder).splitlines()]


def read_back(texts, program, folder):
    """What `program` makes of these texts, once they have been through an activation script."""
    script, names = script_that_sets(texts, SHELLS[Path(program).name][0])
    (variables,) = variables_after_each([script], program, bare_variables(program, folder), folder)
    return [variables.get(name) for name in names]


def interactive(program, folder):
    """A program of the shell's name that starts it as a terminal would, so that it reads its start-up files."""
    return str(write_script(folder / "bin" / Path(program).name, f'#!/bin/sh\nexec {shutil.which(program)} "$@" -i\n'))


def assert_ours_win(variables, prefix):
    """Check the variables of a shell that has read SYSTEM_CUDA_FIRST, and is in the environment at `prefix`."""
    assert "/usr/local/cuda/bin" in variables["PATH"] and variables["PATH"].startswith(f"{prefix}/bin:")
    assert variables["LD_LIBRARY_PATH"].startswith(f"{prefix}/.envbuilder/lib:")
    assert f"{prefix}/.envbuilder/cuda" in variables["XLA_FLAGS"].rpartition("--xla")[2]


def variables_after_activate(user, program, evaluating, *arguments):
    """Have a shell evaluate `envbuilder activate` with each of `arguments`, and return its variables throughout.

    `evaluating` is the shell's way of doing that, with {} for the command. The first variables are those it began with.
    """
    show = f"{sys.executable} -I -S {write_script(user.folder / 'show.py', SHOW_VARIABLES)}"
    command = f"{sys.executable} -m envbuilder activate"
    lines = [show, *(f"{evaluating.format(f'{command} {words}')}; {show}" for words in arguments)]
    variables = user.variables | bare_variables(program, user.home) | {"SHELL": "/bin/tcsh", "XLA_FLAGS": "--mine"}
    shown = sh(program, "-c", "; ".join([*lines, "exit 0"]), env=variables, cwd=user.project).splitlines()
    return [json.loads(line) for line in shown]
