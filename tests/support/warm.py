"""Start envbuilder's Python processes by forking one that has already imported everything.

Imports are most of what a command costs. Each command still gets a process, variables, a folder and streams of its
own, and rattler and uv do their real work. Three things differ from a cold start: rattler's worker is forked too,
children are not tied to their parent's life, and what the driver's probes read on one simulated machine is read once.
`pytest --cold` does without all of this.
"""

import contextlib
import hashlib
import importlib
import json
import os
import pkgutil
import shutil
import sys
import tempfile
from pathlib import Path

import envbuilder
from envbuilder.machine import probe
from envbuilder.system import processes, templates
from tests.support import forking
from tests.support.result import run_here
from tests.support.user import ROOT

_LIBRARIES = ("charset_normalizer", "filelock", "requests", "tomlkit", "uv", "yaml")
_MACHINE_VARIABLES = ("SIM_", "CUDA_", "LD_LIBRARY_PATH", "PATH")


@contextlib.contextmanager
def serving(variables):
    """Run a fork server for commands and one for rattler's worker, and give the address of the first."""
    with tempfile.TemporaryDirectory() as folder:  # short enough for a socket's address, and closed to other users
        commands, workers = os.path.join(folder, "commands"), os.path.join(folder, "workers")
        with (
            forking.server(workers, "import asyncio, rattler.networking", variables),
            forking.server(commands, f"import {__name__}; {__name__}.prepare({workers!r})", variables),
        ):
            yield commands


def import_envbuilder():
    for module in pkgutil.walk_packages(envbuilder.__path__, "envbuilder."):
        if not module.name.endswith(("__main__", "_worker")):
            importlib.import_module(module.name)


def prepare(workers):
    """Make this process the one that commands are forked from."""
    import_envbuilder()
    for name in _LIBRARIES:
        importlib.import_module(name)
    for path in (ROOT / "templates").glob("*.j2"):
        templates.load_template(path.stem)
    _fill_caches()
    processes._die_with_parent = lambda: None  # with it, starting a child copies this large process
    _fork_python_workers(workers)
    _read_each_machine_once(Path(workers).parent)


def _fill_caches():
    """Run a few commands, which read the catalogue and compile the regular expressions that most others use."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "pyproject.toml", folder)
        shutil.copytree(ROOT / "locks", Path(folder, "locks"))
        os.chdir(folder)
        run_here("plan", "--os", "linux")
        run_here("lock", "--check", status=None)
        run_here("list")
        os.chdir(ROOT)


def _fork_python_workers(address):
    start_cold = processes.run

    def run(command, *, feed=b"", env=None, cwd=None, timeout=None):
        if list(command[:2]) != [sys.executable, "-c"] or timeout:
            return start_cold(command, feed=feed, env=env, cwd=cwd, timeout=timeout)
        status, output, errors = forking.run(address, command[1:], feed, env or os.environ, cwd or os.getcwd())
        return processes.Completed(status, output.decode(errors="replace"), errors.decode(errors="replace"))

    processes.run = run


def _read_each_machine_once(folder):
    read_anew = probe.collect

    def collect(pynvml_folder, python=sys.executable, env=None):
        if (python, env) != (sys.executable, None):
            return read_anew(pynvml_folder, python, env)
        machine = sorted(item for item in os.environ.items() if item[0].startswith(_MACHINE_VARIABLES))
        saved = folder / hashlib.sha256(repr(machine).encode()).hexdigest()
        if not saved.exists():
            saved.with_suffix(".new").write_text(json.dumps(read_anew(pynvml_folder)))
            saved.with_suffix(".new").replace(saved)  # a command may end while a thread of it is here
        return json.loads(saved.read_text())

    probe.collect = collect
