"""A Jupyter kernel that starts through `envbuilder run`, and so always has the environment's variables."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from pathlib import Path

from envbuilder.environment.store import Environment
from envbuilder.system import files


def _folder(environment: Environment) -> Path:
    if given := os.environ.get("JUPYTER_DATA_DIR"):
        data = Path(given)
    elif sys.platform == "win32":
        data = Path(os.environ.get("APPDATA") or Path.home()) / "jupyter"
    else:
        data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "jupyter"
    return data / "kernels" / f"envbuilder-{environment.folder.name.lower()}"


def register(environment: Environment) -> Path | None:
    """The kernel's file, or None if it was there already."""
    launcher = [sys.executable, "-I", "-m", "envbuilder", "run", environment.folder.name, "--"]
    spec = {
        "argv": [*launcher, "python", "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": f"{environment.name} ({environment.project.name})",
        "language": "python",
        # Jupyter reads $ in these values as the start of a variable.
        "env": {"ENVBUILDER_HOME": str(files.shared_home()).replace("$", "$$")},
    }
    path, text = _folder(environment) / "kernel.json", json.dumps(spec, indent=1) + "\n"
    if path.exists() and path.read_text(encoding="utf-8") == text:
        return None
    files.write_atomically(path, text)
    return path


def unregister(environment: Environment) -> None:
    """Delete the kernel, unless it starts in another home, of which this one is a copy."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        spec = json.loads((_folder(environment) / "kernel.json").read_bytes())
        home = Path(spec["env"]["ENVBUILDER_HOME"].replace("$$", "$"))
        if home.exists() and not files.is_same(home, files.shared_home()):
            return
    files.remove_tree(_folder(environment))
