"""Part 3, with stand-ins for the frameworks that compute with NumPy over the simulated driver."""

import os

import pytest

from envbuilder.machine import live
from envbuilder.model.kinds import FRAMEWORKS
from tests.support import simulator, working
from tools.hardware import frameworks, installing


@pytest.fixture
def examine(simulate, tmp_path, monkeypatch):
    """A function that gives each check's status and detail by its last word, with these frameworks in the Python on PATH."""

    def examine(variables, *held):
        working.venv_with(tmp_path / "venv", *held)
        simulate(simulator.TWO_GPUS | working.VARIABLES | variables)
        monkeypatch.setenv("PATH", str(tmp_path / "venv/bin"), prepend=os.pathsep)
        checks = frameworks.examine(live.detect()).checks
        return {check.name.split()[-1]: (check.status, check.detail) for check in checks}

    return examine


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_each_framework_gets_the_real_probe_on_each_gpu(examine, framework):
    checks = examine(simulator.WRONG_ON_AMPERE, framework)
    status, detail = checks[f"{framework}:convolution"]
    assert status == "failed" and detail.startswith("GPU:0: the convolution differs") and "GPU:1" not in detail
    assert checks[f"{framework}:elementwise"] == ("passed", "matches NumPy on GPU:0, GPU:1")


@pytest.mark.slow
def test_a_busy_gpu_and_a_build_without_cuda_are_skipped(examine):
    checks = examine({"SIM_BUSY": "0:46", "STAND_IN_TORCH": "cpu"}, "torch", "jax")
    assert [checks[name][0] for name in ("GPU:0", "torch:import")] == ["skipped", "skipped"]
    assert checks["jax:convolution"] == ("passed", "matches NumPy on GPU:1")


@pytest.mark.slow
def test_what_passes_on_the_cpu_while_every_gpu_is_busy_is_not_recorded(examine):
    checks = examine({"SIM_BUSY": "0:46;1:46"}, "jax")
    assert {status for status, _ in checks.values()} == {"skipped"}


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
        "pins": {"tensorflow": "2.22.0", "python": "3.13", "cuda": "12.9", "cudnn": "9.10"},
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
