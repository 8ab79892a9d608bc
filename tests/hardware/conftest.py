"""A simulated machine for the hardware test: a driver that loads modules, and an nvidia-smi to go with it."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support import simulator
from tools.hardware.command import main

_SMI = """#!/bin/sh
case "$1" in
  --query-gpu=index,uuid,*) answer=gpus ;;
  --query-gpu=index,*) answer=${1#*,} ;;
  -L) answer=list ;;
  *) answer=table ;;
esac
while IFS= read -r line; do printf '%s\\n' "$line"; done < "$0.$answer"
"""
_TABLE = """| NVIDIA-SMI {driver}   Driver Version: {driver}   CUDA Version: {cuda} |
| Processes:                                   |
|    0   N/A  N/A   4242   C   secret-experiment   300MiB |
"""


def _smi_answers(variables):
    """What nvidia-smi would print on a simulated machine."""
    major, minor = divmod(int(variables["SIM_CUDA"]) // 10, 100)
    driver = variables["SIM_DRIVER"]
    answers = dict.fromkeys(["gpus", "list", "driver_version", "compute_cap", "mig.mode.current"], "")
    for index, gpu in enumerate(variables["SIM_GPUS"].split(";")):
        name, capability, memory = gpu.split(":")
        uuid = f"GPU-{index:02x}000000-0000-0000-0000-000000000000"
        answers["gpus"] += f"{index}, {uuid}, {name}, {memory}, Default\n"
        answers["list"] += f"GPU {index}: {name} (UUID: {uuid})\n"
        answers["driver_version"] += f"{index}, {driver}\n"
        answers["compute_cap"] += f"{index}, {capability}\n"
        answers["mig.mode.current"] += f"{index}, [N/A]\n"
    return answers | {"table": _TABLE.format(driver=driver, cuda=f"{major}.{minor}")}


@pytest.fixture(scope="session")
def loading_driver(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the simulated driver is built for Linux")
    folder = tmp_path_factory.mktemp("loading-driver")
    source = Path(__file__).with_name("loading_driver.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-w", "-o", folder / "libcuda.so.1", source, "-ldl"], check=True)
    (folder / "libnvidia-ml.so.1").symlink_to("libcuda.so.1")
    return folder


@pytest.fixture
def simulate(loading_driver, tmp_path, monkeypatch):
    """A function that gives this process's children a machine. `smi_sees` is what nvidia-smi describes otherwise."""
    for name in [name for name in os.environ if name.startswith(("SIM_", "CUDA_", "PYTHONPATH"))]:
        monkeypatch.delenv(name)
    programs = tmp_path / "bin"
    programs.mkdir()

    def simulate(variables=simulator.H100, smi_sees=None, driver=loading_driver):
        (programs / "nvidia-smi").write_text(_SMI)
        (programs / "nvidia-smi").chmod(0o755)
        described = variables | (smi_sees or {})
        for name, text in (_smi_answers(described) if described["SIM_GPUS"] else {}).items():
            (programs / f"nvidia-smi.{name}").write_text(text)
        for name, value in ({"LD_LIBRARY_PATH": str(driver), "PATH": str(programs)} | variables).items():
            monkeypatch.setenv(name, value)

    return simulate


class Run(NamedTuple):
    status: int
    out: str
    path: Path | None

    @property
    def record(self):
        return json.loads(self.path.read_text(encoding="utf-8"))

    def details(self, status):
        """The detail of each check that ended so, by its name."""
        checks = [check for part in self.record["parts"].values() for check in part["checks"]]
        return {check["name"]: check["detail"] for check in checks if check["status"] == status}


@pytest.fixture
def run(tmp_path, capsys):
    """A function that runs the whole test in this process, and returns how it went."""

    def run(*arguments, installs=False):
        folder = tmp_path / "evidence"
        earlier = set(folder.glob("*"))
        status = main(["--output", str(folder), *([] if installs else ["--no-install"]), *arguments])
        return Run(status, capsys.readouterr().out, next(iter(set(folder.glob("*")) - earlier), None))

    return run
