"""Run the real command, in a process of its own, as someone with a clean home would."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2].parent / "shared"
ROOT = Path(__file__).parents[2]
_SETTINGS = (
    "HOME",
    "MAKE",
    "MFLAGS",
    "PIP_",
    "UV_",
    "CONDA",
    "MAMBA",
    "ENVBUILDER_",
    "CUDA_",
    "SIM_",
    "XDG_",
    "VIRTUAL_ENV",
    "LD_LIBRARY_PATH",
    "PYTHON",
)


def clean_variables():
    return {k: v for k, v in os.environ.items() if not k.upper().startswith(_SETTINGS) and "proxy" not in k.lower()}


def mounted(script, folder):
    """A wrapper that runs the command in a mount namespace of its own, after `script`."""
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-ec", f'{script}; "$@"', str(folder)]
    folder.mkdir(exist_ok=True)
    if subprocess.run([*wrapper, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this system allows no mount namespace")
    return wrapper


class Result:
    def __init__(self, status, out, err):
        self.status, self.out, self.err, self.text = status, out, err, out + err

    @property
    def json(self):
        return json.loads(self.out)

    def codes(self, *severities):
        return [f["code"] for f in self.json["findings"] if not severities or f["severity"] in severities]

    @property
    def steps(self):
        return {step["name"]: step["status"] for step in self.json["steps"]}


class User:
    def __init__(self, folder, variables, command=(sys.executable, "-m", "envbuilder")):
        self.home, self.project, self.command = folder / "home", folder / "project", list(command)
        for path in (self.home, self.project):
            path.mkdir(parents=True, exist_ok=True)
        self.store = self.home / "store"
        self.variables = {"HOME": str(self.home), "ENVBUILDER_HOME": str(self.store)} | variables

    def start(self, *arguments, env=None, cwd=None, wrapper=(), **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [*wrapper, *self.command, *map(str, arguments)]
        return subprocess.Popen(command, env=self.variables | (env or {}), cwd=cwd or self.project, **options)

    def __call__(self, *arguments, status=0, feed=None, **options):
        """`status=None` accepts any exit status. A traceback of ours is never accepted."""
        child = self.start(*arguments, **options | ({"stdin": subprocess.PIPE} if feed is not None else {}))
        out, err = child.communicate(feed.encode() if isinstance(feed, str) else feed, timeout=1500)
        result = Result(child.returncode, out.decode(errors="replace"), err.decode(errors="replace"))
        assert f"envbuilder{os.sep}cli{os.sep}main.py" not in result.err, result.err
        assert status in (None, result.status), result.text
        return result

    def write(self, name, text):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    def read(self, name):
        return (self.project / name).read_text(encoding="utf-8")

    def tree(self, root=None):
        root = root or self.project
        return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}

    def prefix(self, **options):
        """The current build's own folder."""
        return Path(self.python("import sys; print(sys.prefix)", **options))

    def environments(self, **options):
        return self("list", "--json", **options).json["environments"]

    def python(self, code, name="tf-gpu", **options):
        return self("run", name, "--", "python", "-c", code, **options).out.strip()
