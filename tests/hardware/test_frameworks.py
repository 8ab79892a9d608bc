"""Part 3, with stand-ins for the frameworks that compute with NumPy over the simulated driver."""

import os
import shutil
import subprocess
import sys

import pytest

from envbuilder.machine import live
from tests.support import simulator, working
from tests.support.user import ROOT
from tools.hardware import frameworks, installing

JAX = """
import ctypes, os, types
import numpy

__version__ = "stand-in"

def gpu_name():
    name = ctypes.create_string_buffer(256)
    ctypes.CDLL("libcuda.so.1").cuDeviceGetName(name, 255, 0)
    return name.value.decode()

def convolve(image, weights, *arguments, **options):
    fault = os.environ.get("STAND_IN_FAULT") if "3060" in gpu_name() else None
    if fault == "crash":
        os.abort()
    windows = numpy.lib.stride_tricks.sliding_window_view(image, weights.shape[:2], axis=(1, 2))
    values = numpy.einsum("nhwcij,ijco->nhwo", windows, weights) * (2 if fault == "wrong" else 1)
    device = types.SimpleNamespace(platform="cpu" if fault == "cpu" else "gpu")
    return types.SimpleNamespace(values=values, devices=lambda: [device])

lax = types.SimpleNamespace(conv_general_dilated=convolve)
devices = lambda kind: [kind]
device_put = lambda array, device: array
device_get = lambda array: array.values
"""
CPU_TORCH = "import types\n__version__ = '2.0+cpu'\nversion = types.SimpleNamespace(cuda=None)\n"


@pytest.fixture
def examine(simulate, tmp_path, monkeypatch):
    """A function that gives each check's status and detail, by GPU and framework."""
    site = tmp_path / "site"
    for name, text in {"jax": JAX, "jaxlib": "", "jax_cuda13_plugin": "", "torch": CPU_TORCH}.items():
        (site / name).mkdir(parents=True)
        (site / name / "__init__.py").write_text(text)

    def examine(variables):
        simulate(simulator.TWO_GPUS | {"PYTHONPATH": str(site)} | variables)
        checks = frameworks.examine(live.detect()).checks
        return {" ".join(check.name.split()[:2]): (check.status, check.detail) for check in checks}

    return examine


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "status", "words"),
    [
        ({}, "passed", "stand-in matches NumPy"),
        ({"STAND_IN_FAULT": "wrong"}, "failed", "differs from NumPy's"),
        ({"STAND_IN_FAULT": "cpu"}, "failed", "ran on cpu"),
        ({"STAND_IN_FAULT": "crash"}, "failed", "killed by SIGABRT"),
        ({"SIM_BUSY": "0:46"}, "skipped", "busy"),
    ],
)
def test_each_framework_is_judged_on_each_gpu_alone(examine, variables, status, words):
    checks = examine(variables)
    assert checks["GPU:0 jax"][0] == status and words in checks["GPU:0 jax"][1]
    assert checks["GPU:1 jax"][0] == "passed"
    assert checks["GPU:1 torch"] == ("skipped", "2.0+cpu is not built with CUDA")


@pytest.mark.slow
def test_a_tensorflow_in_the_python_on_path_gets_the_real_probe(simulate, tmp_path, monkeypatch):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (site,) = venv.glob("lib/*/site-packages")
    shutil.copy(ROOT / "tests" / "support" / "stand_in_tensorflow.py", site / "tensorflow.py")
    simulate(simulator.TWO_GPUS | simulator.WRONG_ON_AMPERE | working.VARIABLES)
    monkeypatch.setenv("PATH", str(venv / "bin"), prepend=os.pathsep)
    checks = frameworks.examine(live.detect()).checks
    assert [check.status for check in checks if check.name.endswith("convolution")] == ["failed", "passed"]
    assert [check.status for check in checks if check.name.endswith("elementwise")] == ["passed", "passed"]


@pytest.mark.parametrize(
    ("is_verified", "findings", "status"),
    [
        (True, {"gpu-busy": "warning"}, "passed"),
        (False, {"gpu-busy": "warning", "gpu-not-verified": "warning"}, "skipped"),
        (False, {"gpu-not-verified": "warning"}, "failed"),
        (True, {"lock-stale": "error"}, "failed"),
    ],
)
def test_create_passes_only_if_it_verified_the_gpu(is_verified, findings, status):
    created = {
        "gpu_verified": is_verified,
        "pins": {"tensorflow": "2.22.0"},
        "steps": [{"name": "convolution", "status": "passed", "detail": "matches NumPy"}],
        "findings": [{"code": code, "severity": severity} for code, severity in findings.items()],
    }
    assert [step[:2] for step in installing.checks_of(created)] == [
        ("create: convolution", "passed"),
        ("create", status),
    ]


@pytest.mark.slow
def test_with_no_network_installing_is_skipped_and_leaves_nothing(simulate, run, tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(installing.tempfile, "tempdir", str(tmp_path / "scratch"))
    monkeypatch.delenv("ENVBUILDER_CACHE", raising=False)
    simulate(simulator.H100 | {"SIM_KERNEL": "right", "ENVBUILDER_OFFLINE": "1"})
    done = run(installs=True)
    assert done.status == 0, done.out
    assert done.details("skipped")["create"] == "`envbuilder lock` stopped: not-in-cache"
    assert list((tmp_path / "scratch").iterdir()) == []
