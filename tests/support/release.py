"""Freeze what a release writes, and thaw it for the tests that show that it still opens.

To freeze a release, install its wheel into a virtual environment and run, on Linux with Python 3.11:

    python -m tests.support.release VENV tests/data/release-N

Frozen data is never written again: it stands for what users have stored.
"""

import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import rattler

from tests.support import simulator, working
from tests.support.archives import wheel
from tests.support.binaries import tensorflow_files
from tests.support.files import write_files
from tests.support.packages import standard
from tests.support.registry import Registry
from tests.support.simulator import AMPERE
from tests.support.user import ROOT, User, clean_variables

RELEASE_1 = ROOT / "tests" / "data" / "release-1"
FORMAT_1 = ROOT / "tests" / "data" / "format-1"
PYTHON = "3.11"
VARIABLES = working.VARIABLES | {"STAND_IN_PYTHON": sys._base_executable, "PIP_CONFIG_FILE": os.devnull}
# A real interpreter belongs to one machine. This script stands for it in any prefix.
_PYTHON_PACKAGE = {
    "bin/python": '#!/bin/bash\nexec -a "$0" "$STAND_IN_PYTHON" "$@"\n',
    "pyvenv.cfg": "include-system-site-packages = false\n",
    f"lib/python{PYTHON}/site-packages/README.txt": "packages go here",
}
PROJECTS = ("verified", "retried", "placed")

GPUS = ["3.0", "K80", "GTX 960M", "GTX 1080 Ti", "V100", "RTX 2070", "A100", "RTX 3060", "L4", "H100", "B200", "12.0"]
DRIVERS = {
    "linux": ["390.157", "418.87", "450.80.02", "470.82.01", "525.60.13", "535.104.05", "575.57", "580.65"],
    "windows": ["376.51", "417.35", "461.72", "551.61"],
    "wsl": ["471.41", "576.02"],
}

# Each is run in the project "verified", on an RTX 3060, in this order. All but the last two leave the home whole.
COMMANDS = [
    ["detect"],
    ["detect", "--gpu", "T4", "--driver", "535.104"],
    ["plan", "--why", "--gpu", "T4", "--driver", "470.82"],
    ["plan", "--tf", "2.3", "--gpu", "H100"],
    ["check", "--tf", "2.15", "--gpu", "K80"],
    ["check", "locks/tf-gpu/conda-lock.yml"],
    ["explain"],
    ["explain", "runs-on-jit"],
    ["catalog", "list"],
    ["catalog", "show", "2.10"],
    ["catalog", "scan", "../tensorflow-2.99.0-cp311-cp311-manylinux_2_27_x86_64.whl"],
    ["doctor", "--log", "../error.log", "--report"],
    ["doctor", "--env", "tf-gpu"],
    ["list"],
    ["lock", "--check"],
    ["lock"],
    ["install"],
    ["install", "missing"],
    ["create"],
    ["create", "--with", "tensorflow-cpu"],
    ["create", "--no-such-option"],
    ["verify"],
    ["export"],
    ["bundle"],
    ["init"],
    ["add", "colorama", "--no-install"],
    ["add", "setuptools"],
    ["detect", "--save"],
    ["clean", "--dry-run"],
    ["clean"],
    ["remove"],
]

# Projects, as their files. Every input of a lock's hash is in at least one.
INPUTS = {
    "bare": {"envbuilder.toml": "[environments.tf-gpu]\n"},
    "every key": {
        "envbuilder.toml": '[environments.tf-gpu]\ntensorflow = ">=2.15,<2.20"\nPython = 3.10\nsource = "pip"\n'
        'pip = ["Pandas >= 2", "six; sys_platform == \'win32\'", "lib @ git+https://example.org/lib@v1"]\n'
        'conda = ["ffmpeg=6.1"]\nchannels = ["conda-forge", "https://example.org/c"]\nportable = true\n'
        'variables = { A = "caf\u00e9\u00a0au lait", B = true, C = 3 }\n'
        '[targets.a]\ngpus = ["V100", "8.6"]\ndriver = 535.10\nglibc = "2.17"\navx = false\n'
        '[targets.b]\ngpus = "RTX 3060"\ndriver = "27.21.14.6172"\nmax_cuda = "11.1"\narch = "x86_64"\n'
    },
    "local packages": {
        "pyproject.toml": '[project]\r\nname = "own"\r\ndependencies = ["six"]\r\n'
        '[tool.envbuilder.environments.tf-gpu]\r\npip = ["-e .", "./old[x]", "./poetic", "w-1-py3-none-any.whl"]\r\n',
        "old/setup.py": "# Jos\u00e9\u00a0\u2014 \u4e2d\u6587\r\nsetup(install_requires=['six'])\r\n",
        "old/requirements.txt": "\ufeffsix\n",
        "poetic/pyproject.toml": '[tool.poetry]\nname = "poetic"\ndependencies = { python = "^3.9" }\n',
        "w-1-py3-none-any.whl": "only its bytes count",
    },
}

# Printed by the release's own interpreter.
DESCRIBE_INTERFACE = """
import inspect, json, click, envbuilder
from envbuilder.cli.main import cli

def commands(group, words):
    for name in group.list_commands(None):
        command = group.get_command(click.Context(group), name)
        flags = [flag for p in command.params if isinstance(p, click.Option) for flag in (*p.opts, *p.secondary_opts)]
        yield " ".join([*words, name]), flags
        if isinstance(command, click.Group):
            yield from commands(command, [*words, name])

def parameters(value):
    return [f"{p.name} ({p.kind.description})" for p in inspect.signature(value).parameters.values()]

functions = {name: getattr(envbuilder, name) for name in envbuilder.__all__}
api = {name: parameters(value) if inspect.isfunction(value) else [] for name, value in functions.items()}
print(json.dumps({"flags": dict(commands(cli, [])), "api": api}, indent=1))
"""
_HASH_INPUTS = """
from envbuilder.locking.lockset import inputs_hash
from envbuilder.project.manifest import find_manifest
manifest = find_manifest()
print(inputs_hash(manifest.spec("tf-gpu"), manifest.root))
"""


def packages(working_packages):
    """The registry that frozen environments were made from."""
    registry = Registry(working_packages)
    registry.add_conda("python", f"{PYTHON}.1", content=_PYTHON_PACKAGE)
    working.offer_stand_in(registry, "2.22.0")
    return registry


def _placeholders(root):
    """The parts of a stored home that depend on where it lies. The hash is the one that release 1 names folders by."""
    ids = {f"@{name}@": hashlib.sha256(os.fsencode(root / name)).hexdigest()[:8] for name in PROJECTS}
    return {"/@root@": str(root), **ids}


def _neutral(content, root):
    """`content` without this machine's folders or a registry's host."""
    pairs = [(real, placeholder) for placeholder, real in _placeholders(root).items()]
    pairs.append((rattler.Channel("conda-forge").base_url, "https://example.org/conda-forge/"))
    return re.sub(
        rb"/[\w/.-]+/(?=site-packages/envbuilder|driver/libcuda)", b"/@elsewhere@/", _replaced(content, pairs)
    )


def _replaced(value, pairs):
    for old, new in pairs:
        value = value.replace(old.encode(), new.encode()) if isinstance(value, bytes) else value.replace(old, new)
    return value


def _pack(root, archive_path):
    pairs = [(real, placeholder) for placeholder, real in _placeholders(root).items()]
    with tarfile.open(archive_path, "w:xz") as archive:
        for path in sorted(root.rglob("*")):
            if "cache" in path.parts[len(root.parts) :] or "bytecode" in path.parts:
                continue
            member = tarfile.TarInfo(_replaced(str(path.relative_to(root)), pairs))
            member.mode, member.mtime, content = path.lstat().st_mode & 0o777, path.lstat().st_mtime, b""
            if path.is_symlink():
                member.type, member.linkname = tarfile.SYMTYPE, _replaced(os.readlink(path), pairs)
            elif path.is_dir():
                member.type = tarfile.DIRTYPE
            else:
                content = _neutral(path.read_bytes(), root)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def thaw(release, root):
    """Unpack a frozen home and its projects under `root`, as if the release had made them there."""
    pairs = list(_placeholders(root).items())
    root.mkdir(exist_ok=True)
    with tarfile.open(release / "home.tar.xz") as archive:
        members = {root / _replaced(member.name, pairs): member for member in archive}
        for path, member in members.items():
            if member.isdir():
                path.mkdir(parents=True, exist_ok=True)
            elif member.issym():
                path.symlink_to(_replaced(member.linkname, pairs))
            else:
                path.write_bytes(_replaced(archive.extractfile(member).read(), pairs))
                path.chmod(member.mode)
    shift = time.time() - 60 - max(member.mtime for member in members.values())
    for path, member in members.items():
        os.utime(path, (member.mtime + shift,) * 2, follow_symlinks=False)


def _make_home(user, root, on_gpu):
    """Three projects: verified on a GPU with an earlier build; failed and awaiting a retry; and with --prefix."""
    for name in PROJECTS:
        write_files(root / name, {"envbuilder.toml": f'[environments.tf-gpu]\npython = "{PYTHON}"\nportable = true\n'})
    user("create", cwd=root / "verified", env=on_gpu)
    user("add", "pandas", cwd=root / "verified", env=on_gpu)
    user("create", cwd=root / "retried")
    user("add", "pandas", cwd=root / "retried", env=on_gpu | {"STAND_IN_WRONG_ON": "3060"}, status=1)
    user("create", "--prefix", "env", "--no-verify", cwd=root / "placed")
    user("init", cwd=root / "placed")

    name, data = wheel("tensorflow", "2.99.0", content=tensorflow_files(), tag="cp311-cp311-manylinux_2_27_x86_64")
    (root / name).write_bytes(data)
    (root / "error.log").write_text("Could not load dynamic library 'libcudnn.so.8'; dlerror: libcudnn.so.8\n")
    return root / name


def _plans(user):
    for system, drivers in DRIVERS.items():
        for gpu in GPUS:
            for driver in drivers:
                arguments = ["plan", "--gpu", gpu, "--driver", driver, "--os", system]
                result = user(*arguments, "--json", status=None)
                yield {"arguments": arguments, "status": result.status, "json": result.json}


def _write_lines(path, rows, root):
    path.write_bytes(_neutral("".join(json.dumps(row) + "\n" for row in rows).encode(), root))


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def freeze(venv, release, scratch):
    root, python = scratch / "root", venv / "bin" / "python"
    registry = packages(working.working(standard(), scratch)).start()
    user = User(root, clean_variables() | VARIABLES | registry.variables(), [venv / "bin" / "envbuilder"])
    on_gpu = {"LD_LIBRARY_PATH": str(simulator.build(scratch / "driver"))} | AMPERE
    release.mkdir(parents=True)

    def printed_by(code, folder):
        return subprocess.run([python, "-c", code], cwd=folder, capture_output=True, text=True, check=True).stdout

    (release / "interface.json").write_text(printed_by(DESCRIBE_INTERFACE, scratch))
    inputs = [
        {"files": texts, "hash": printed_by(_HASH_INPUTS, write_files(scratch / name, texts)).strip()}
        for name, texts in INPUTS.items()
    ]
    _write_lines(release / "inputs.jsonl", inputs, root)
    _write_lines(release / "plans.jsonl", _plans(user), root)

    future_wheel = _make_home(user, root, on_gpu)
    _pack(root, release / "home.tar.xz")
    user("bundle", "-o", release / "bundle.zip", cwd=root / "verified")
    results = [(words, user(*words, "--json", cwd=root / "verified", env=on_gpu, status=None)) for words in COMMANDS]
    rows = [{"arguments": words, "status": result.status, "json": result.json} for words, result in results]
    _write_lines(release / "commands.jsonl", rows, root)
    user("catalog", "add", future_wheel)
    shutil.copy(user.store / "catalog.json", release)
    registry.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        freeze(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute(), Path(folder).resolve())
