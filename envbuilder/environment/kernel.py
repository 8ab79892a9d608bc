"""A Jupyter kernel that starts through `envbuilder run`, and so always has the environment's variables."""

import contextlib
import json
import os
import sys
from pathlib import Path

from envbuilder.environment.layout import WINDOWS
from envbuilder.environment.store import Environment
from envbuilder.system import files


def register(environment: Environment) -> Path | None:
    """Write the environment's kernel, and return its file; None if that was there already."""
    launcher = [sys.executable, "-I", "-m", "envbuilder", "run", environment.folder.name, "--"]
    kernel = {
        "argv": [*launcher, "python", "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": f"{environment.name} ({environment.project.name})",
        "language": "python",
        # Jupyter reads $ in these values as the start of a variable.
        "env": {"ENVBUILDER_HOME": str(files.shared_home()).replace("$", "$$")},
    }
    text = json.dumps(kernel, indent=1) + "\n"
    path = _kernel_file(environment)
    if path.exists() and path.read_text(encoding="utf-8") == text:
        return None
    files.write_atomically(path, text)
    return path


def unregister(environment: Environment) -> None:
    """Delete the kernel, unless it starts in another home, of which this one is a copy."""
    path = _kernel_file(environment)
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        kernel = json.loads(path.read_bytes())
        home = Path(kernel["env"]["ENVBUILDER_HOME"].replace("$$", "$"))
        if home.exists() and not files.is_same(home, files.shared_home()):
            return
    files.remove_tree(path.parent)


def _kernel_file(environment: Environment) -> Path:
    return _jupyter_data_folder() / "kernels" / f"envbuilder-{environment.folder.name.lower()}" / "kernel.json"


def _jupyter_data_folder() -> Path:
    if given := os.environ.get("JUPYTER_DATA_DIR"):
        return Path(given)
    if WINDOWS:
        return Path(os.environ.get("APPDATA") or Path.home()) / "jupyter"
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "jupyter"
