"""Start envbuilder's Python processes by forking one that has already imported everything.

Imports are most of what a command costs. Each command still gets a process, variables, a folder and streams of its
own, and rattler and uv do their real work. Two things differ from a cold start: rattler's worker is forked too, and
what the driver's probes read on one simulated machine is read once. `pytest --cold` does without all of this.
"""

import contextlib
import gc
import hashlib
import importlib
import io
import json
import os
import pickle
import pkgutil
import runpy
import select
import shutil
import socket
import socketserver
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import envbuilder
from envbuilder.cli.main import run as run_command
from envbuilder.machine import probe
from envbuilder.system import processes, templates
from tests.support.user import ROOT

_LIBRARIES = ("asyncio", "charset_normalizer", "filelock", "rattler.networking", "requests", "tomlkit", "uv", "yaml")
_MACHINE_VARIABLES = ("SIM_", "CUDA_", "LD_LIBRARY_PATH", "PATH")


class WarmPython:
    """The client of one server, which lives in `folder`."""

    def __init__(self, folder):
        self.folder, self.address = Path(folder), os.path.join(folder, "socket")

    def run(self, arguments, feed, variables, folder):
        """Run `python -m MODULE ...` or `python -c CODE ...`, and return its status, output and errors."""
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answer:
            connection.connect(self.address)
            connection.sendall(pickle.dumps((arguments, feed, dict(variables), folder)))
            return pickle.load(answer)


@contextlib.contextmanager
def serving(variables):
    """Run a server, started with `variables`, and give its client."""
    folder = tempfile.mkdtemp()  # short enough for a socket's address, and closed to other users
    command = [sys.executable, "-m", __name__, folder]
    with subprocess.Popen(command, cwd=ROOT, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"ready\n"
        yield WarmPython(folder)
    shutil.rmtree(folder)


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        arguments, feed, variables, folder = pickle.load(self.rfile)
        streams = [open(os.memfd_create(name), "r+b", buffering=0) for name in ("in", "out", "err")]  # noqa: SIM115
        os.pwrite(streams[0].fileno(), feed or b"", 0)
        child = os.fork()
        if not child:
            for number, stream in enumerate(streams):
                os.dup2(stream.fileno(), number)
            if feed is None:
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            _become(arguments, variables, folder)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        written = [os.pread(stream.fileno(), stream.tell(), 0) for stream in streams[1:]]
        self.wfile.write(pickle.dumps((status, *written)))


def _become(arguments, variables, folder):
    """Do what a new interpreter would. Both programs that come here end their own process."""
    try:
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(variables)
        option, program, *rest = arguments
        sys.argv, sys.path[0] = [option, *rest], ""
        if option == "-m":
            runpy.run_module(program, run_name="__main__")
        else:
            exec(program, {"__name__": "__main__"})
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def import_envbuilder():
    for module in pkgutil.walk_packages(envbuilder.__path__, "envbuilder."):
        if module.name not in ("envbuilder.__main__", "envbuilder.registry.conda_worker"):
            importlib.import_module(module.name)


def _import_everything():
    import_envbuilder()
    for name in _LIBRARIES:
        importlib.import_module(name)
    for path in (ROOT / "templates").glob("*.j2"):
        templates.load(path.stem)
    with contextlib.redirect_stdout(io.StringIO()):
        run_command(["plan", "--gpu", "RTX 3060", "--json"])  # which reads the catalogue


def _fork_python_workers(warm):
    start_cold = processes.run

    def run(command, *, feed=b"", env=None, cwd=None, timeout=None):
        if list(command[:2]) != [sys.executable, "-c"] or timeout:
            return start_cold(command, feed=feed, env=env, cwd=cwd, timeout=timeout)
        status, output, errors = warm.run(command[1:], feed, env or os.environ, cwd or os.getcwd())
        return status, output.decode(errors="replace"), errors.decode(errors="replace")

    processes.run = run


def _read_each_machine_once(warm):
    read_anew = probe.collect

    def collect(pynvml_folder, python=sys.executable, env=None):
        if (python, env) != (sys.executable, None):
            return read_anew(pynvml_folder, python, env)
        machine = sorted(item for item in os.environ.items() if item[0].startswith(_MACHINE_VARIABLES))
        saved = warm.folder / hashlib.sha256(repr(machine).encode()).hexdigest()
        if not saved.exists():
            saved.write_text(json.dumps(read_anew(pynvml_folder)))
        return json.loads(saved.read_text())

    probe.collect = collect


def _serve(warm):
    class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
        pass

    _import_everything()
    _fork_python_workers(warm)
    _read_each_machine_once(warm)
    gc.freeze()
    with Server(warm.address, _Handler) as server:
        print("ready", flush=True)
        while select.select([server, sys.stdin], [], [])[0] == [server]:  # until the tests close our input
            server.handle_request()
            server.collect_children()


if __name__ == "__main__":
    _serve(WarmPython(sys.argv[1]))
