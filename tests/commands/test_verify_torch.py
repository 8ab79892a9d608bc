"""A build whose stack has no TensorFlow is verified, remembered and started as any other is."""

import os

import pytest

from tests.support import stand_ins, working
from tests.support.real import sh
from tests.support.scenarios import scenario
from tests.support.simulator import AMPERE

pytestmark = pytest.mark.slow

CUBLAS = "12.8.4.1"
SONAME = "-Wl,-soname,libcublas.so.12"
OPENS_CUBLAS = {"STAND_IN_OPENS": "libcublas.so.12"}
FILE_OF_CUBLAS = "import torch; print({line.split()[-1] for line in open('/proc/self/maps') if 'libcublas' in line})"


@scenario
def created(provable, registry, driver):
    """`create` with a PyTorch that opens a cuBLAS by name. The folder `system` has one of another version."""
    ours, other = (
        working.library_with_version("cublas", version, provable.folder, SONAME) for version in (CUBLAS, "12.1.3")
    )
    provable.write("system/libcublas.so.12", other)
    registry.add_wheel("nvidia-cublas-cu12", CUBLAS, content={"nvidia/cublas/lib/libcublas.so.12": ours})
    registry.add_wheel("torch", "2.10.0", [f"nvidia-cublas-cu12=={CUBLAS}"], stand_ins.files_of("torch"))
    provable.variables |= OPENS_CUBLAS
    return provable("create", "--framework", "torch", "--torch", "2.10", "--json", env=driver | AMPERE)


def test_it_is_verified_with_its_own_libraries(created):
    details = {step["name"]: step["detail"] for step in created.json["steps"]}
    assert created.json["gpu_verified"] and created.pins["tensorflow"] is None
    assert details["libraries"] == "1 loaded from this environment (cublas 12.8.4)"


def test_its_proof_is_kept(created, user, driver):
    again = user("install", "--json", env=driver | AMPERE)
    assert (again.json["gpu_verified"], again.json["log"], again.steps) == (True, None, created.steps)


def test_a_library_from_outside_fails_it(created, user, driver):
    outside = {"STAND_IN_OPENS": str(user.project / "system/libcublas.so.12")}
    result = user("verify", "--json", env=driver | AMPERE | outside, status=1)
    assert result.steps["libraries"] == "failed" and "from outside" in result.finding("step-failed")["evidence"][0]


def test_started_directly_it_loads_our_library_before_a_system_cudas(created, user):
    variables = user.variables | {"LD_LIBRARY_PATH": str(user.project / "system"), "PATH": os.defpath}
    loaded = sh(user.project / ".venv/bin/python", "-c", FILE_OF_CUBLAS, env=variables)
    assert "/nvidia/cublas/lib/" in loaded and "/system/" not in loaded


def test_nothing_of_tensorflows_is_set_or_written(created, user):
    added = set(user.python("import os; print(*os.environ)").split()) - set(user.variables)
    assert "CUDA_CACHE_MAXSIZE" in added and not [name for name in added if name.startswith(("TF_", "XLA_"))]
    assert "TF_" not in user.read("locks/tf-gpu/environment.yml")
