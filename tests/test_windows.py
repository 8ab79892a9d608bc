"""Under Wine, with real Windows Python. docs/windows.md says what this does and does not show."""

import json
import os
import shutil
import subprocess
import time

import pytest

from tests.support import simulator
from tests.support.binaries import tensorflow_files
from tests.support.user import ROOT
from tests.support.wine import COMPILER, Wine, windows_path

pytestmark = pytest.mark.windows

GTX_1650 = {"SIM_GPUS": "GeForce GTX 1650:7.5:4096", "SIM_DRIVER": "461.72", "SIM_CUDA": "11020", "SIM_WDDM": "1"}
AWKWARD = "a \"b & echo c | d' %PATH% ^ $x <y> (z)"
SHOW = "import json, os; print(json.dumps(dict(os.environ)))"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
DEEP = "/".join(["a_rather_long_folder_name"] * 9) + "/end.h"


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    started = Wine(tmp_path_factory.mktemp("wine"))
    started.registry = started.channel().start()
    yield started
    started.registry.stop()
    started.quietly("wineserver", "--kill")
    shutil.rmtree(started.folder, ignore_errors=True)


@pytest.fixture(scope="module")
def small(wine):
    """An environment with a stand-in TensorFlow, for a user whose folder has a space and an accent."""
    content = tensorflow_files((50, 70, 75, 80), "64_112", (8, 1), "80") | {f"tensorflow/include/{DEEP}": ""}
    content["tensorflow/python/_pywrap_tensorflow_internal.pyd"] = content.pop("tensorflow/libtensorflow_cc.so.2")
    wine.registry.add_wheel("tensorflow", "2.10.1", content=content)
    wine.registry.add_wheel("nvidia-cuda-nvcc-cu11", "11.8.89", content={"nvidia/cuda_nvcc/bin/ptxas.exe": "tool"})
    wine.registry.add_wheel("numpy", "1.26.4")
    wine.registry.add_wheel("setuptools", "70.0", content={"distutils-precedence.pth": ""})
    user = wine.user("José Núñez", GTX_1650 | wine.registry.variables())
    user.write("envbuilder.toml", f"[environments.tf-gpu.variables]\nAWKWARD = {json.dumps(AWKWARD)}\n")
    user.created = user("create", "--no-verify", "--json").json
    user.prefix = next(user.store.glob("envs/*/g1"))
    return user


@pytest.mark.quick
def test_detection_and_the_plan(wine):
    user = wine.user("detecting", GTX_1650)
    found = user("detect", "--json").json
    assert (found["os"], found["driver"], found["max_cuda"], found["findings"]) == ("windows", "461.72", "11.2", [])
    assert (found["gpus"][0]["compute_capability"], found["gpus"][0]["driver_model"]) == ("7.5", "WDDM")
    planned = user("plan", env={"PYTHONIOENCODING": "cp437"}).out
    assert "TensorFlow 2.10.1" in planned and "WSL2 would give" in planned
    assert user("detect", "--json", env={"SIM_FAULT": "crash"}, status=1).codes() == ["driver-crashed"]


def test_nvml_in_its_old_place_and_device_managers_version(wine):
    user, old = wine.user("old", GTX_1650), wine.system.parents[1] / "Program Files" / "NVIDIA Corporation" / "NVSMI"
    old.mkdir(parents=True)
    (wine.system / "nvml.dll").rename(old / "nvml.dll")
    key = r"HKLM\SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}\0007"
    try:
        assert user("detect", "--json").json["driver"] == "461.72"
        for name, value in (
            ("ProviderName", "NVIDIA"),
            ("DriverDesc", "NVIDIA GeForce GTX 1650"),
            ("DriverVersion", "30.0.14.7141"),
        ):
            wine.quietly("wine", "reg", "add", key, "/v", name, "/d", value, "/f")
        assert user("detect", "--json", env={"SIM_FAULT": "no-nvml"}).json["driver"] == "471.41"
    finally:
        (old / "nvml.dll").rename(wine.system / "nvml.dll")
    wine.quietly("wine", "reg", "delete", key, "/f")


@pytest.mark.quick
def test_create_run_and_cmd_activation(small, tmp_path):
    assert small.created["pins"] == {"tensorflow": "2.10.1", "python": "3.10", "cuda": "11.2", "cudnn": "8.1.0.77"}
    assert (small.prefix / "Lib/site-packages/tensorflow/include" / DEEP).exists()
    (tmp_path / "cudart64_110.dll").write_text("a system toolkit's, which must lose")
    run = json.loads(
        small.python(
            "import ctypes; ctypes.CDLL('cudart64_110.dll'); " + SHOW, env={"WINEPATH": windows_path(tmp_path)}
        )
    )
    folders = run["PATH"].split(";")
    assert folders.index(windows_path(small.prefix / "Library/bin")) < folders.index(windows_path(tmp_path))
    assert (run["AWKWARD"], run["TF_FORCE_GPU_ALLOW_GROWTH"]) == (AWKWARD, "true")
    assert run["XLA_FLAGS"] == f"--xla_gpu_cuda_data_dir='Z:{small.prefix}/.envbuilder/cuda'"
    small("run", "--", "python", "-c", "raise SystemExit(42)", status=42)

    (tmp_path / "show.py").write_text(SHOW)
    show = '"%P%\\python.exe" show.py'
    lines = [
        "@echo off",
        *(f'call "%P%\\etc\\conda\\{phase}.d\\envbuilder.bat"\n{show}' for phase in ("activate", "deactivate")),
    ]
    (tmp_path / "try.bat").write_text("\n".join(lines), newline="\r\n")
    env = small.variables | {"P": windows_path(small.prefix), "XLA_FLAGS": "--mine"}
    done = subprocess.run(
        ["wine", "cmd", "/c", "try.bat"], env=env, input="", capture_output=True, encoding="cp437", check=True
    )
    assert done.stderr == ""
    active, after = map(json.loads, done.stdout.splitlines())
    assert (active["XLA_FLAGS"], active["AWKWARD"]) == (run["XLA_FLAGS"] + " --mine", AWKWARD)
    assert (after["XLA_FLAGS"], "AWKWARD" in after, "TF_FORCE_GPU_ALLOW_GROWTH" in after) == ("--mine", False, False)


@pytest.mark.quick
def test_doctor_names_a_stray_nvcuda(small, wine):
    stray = simulator.build(small.prefix, ["nvcuda.dll"], COMPILER, ["-DSTRAY=100"]) / "nvcuda.dll"
    first = small("doctor", "--env", "tf-gpu", "--json", status=1).json["findings"][0]
    stray.unlink()
    assert (first["code"], first["cause"], first["fix"]) == (
        "libcuda-shadowed",
        "no-device-visible",
        f"delete or rename {windows_path(stray)}",
    )


def test_doctor_on_toolkits_dlls_and_the_watchdog(small, wine, tmp_path):
    for name in ("v10.1/cudart64_101.dll", "v12.2/cudart64_12.dll", "v12.2/nvcuda.dll"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    wine.quietly(
        "wine",
        "reg",
        "add",
        r"HKLM\SYSTEM\CurrentControlSet\Control\GraphicsDrivers",
        "/v",
        "TdrDelay",
        "/t",
        "REG_DWORD",
        "/d",
        "8",
        "/f",
    )
    own = small.prefix / "Library/bin/cudart64_110.dll"
    own.rename(tmp_path / "aside")
    result = small(
        "doctor",
        "--env",
        "tf-gpu",
        "--json",
        env={"WINEPATH": ";".join(windows_path(tmp_path / v) for v in ("v10.1", "v12.2"))},
        status=1,
    )
    (tmp_path / "aside").rename(own)
    assert {"several-toolkits", "libcuda-shadowed", "display-watchdog"} <= set(result.codes())
    assert (
        "wants cudart64_110.dll, and the installed CUDA has cudart64_101.dll" in result.out and "over 8 s" in result.out
    )


@pytest.mark.parametrize("started", ["by run", "directly"])
def test_remove_while_a_program_runs(small, wine, started):
    user = wine.user(f"removing {started}", small.variables)
    shutil.copytree(small.project, user.project, dirs_exist_ok=True)
    user("install", "--no-verify")
    python = next(user.store.glob("envs/*/g1/python.exe"))
    holding = "import os, sys; held = open(os.__file__); print(flush=True); input(); import csv; print('whole')"
    if started == "by run":
        job = user.start("run", "--", "python", "-c", holding, stdin=subprocess.PIPE)
    else:
        job = subprocess.Popen(["wine", python, "-c", holding], env=user.variables, **PIPES)
    job.stdout.readline()
    assert user("remove", "--json").codes() == ["build-in-use"]
    assert user("list", "--json").json["environments"] == []
    assert job.communicate(b"\n")[0].strip() == b"whole"
    time.sleep(1)
    user("clean", "--keep-cache")
    assert list(user.store.glob("envs/*")) == []


def test_remove_with_a_file_in_use(small, wine):
    user = wine.user("removing", small.variables)
    shutil.copytree(small.project, user.project, dirs_exist_ok=True)
    user("install", "--no-verify")
    held = windows_path(next(user.store.glob("envs/*/g1/Lib/os.py")))
    command = ["wine", wine.python / "python.exe", "-c", f"held = open({held!r}); print(flush=True); input()"]
    editor = subprocess.Popen(command, env=user.variables, **PIPES)
    editor.stdout.readline()
    assert "close the programs" in user("remove", status=1).err
    assert user("list", "--json").json["environments"] == []
    editor.communicate(b"\n")
    time.sleep(1)
    user("remove")
    assert list(user.store.glob("envs/*")) == []


def test_the_unit_tests(wine):
    checkout = wine.folder / "checkout"
    shutil.copytree(ROOT, checkout, ignore=shutil.ignore_patterns("__pycache__", ".*", "demo"))
    command = ["wine", wine.python / "python.exe", "-m", "pytest", "-q", "--tb=short"]
    done = subprocess.run(
        command, cwd=checkout, env=wine.variables, input="", capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr


def test_real_tensorflow(wine):
    """`create` from end to end with PyPI's Windows wheel. CUDA's libraries are stand-ins, and there is no GPU."""
    index = {name: value for name, value in os.environ.items() if name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX")}
    user = wine.user("real", index | {"CONDA_CHANNEL_ALIAS": wine.registry.url, "SIM_GPUS": ""})
    result = user("create", "--gpu", "GTX 1650", "--driver", "27.21.14.6172", "--json")
    assert [result.steps[name] for name in ("import", "libraries", "convolution", "elementwise")] == ["passed"] * 4
    simulated = user("verify", "--json", env=GTX_1650, status=1)
    assert (simulated.steps["devices"], simulated.steps["convolution"]) == ("passed", "failed"), user.tree(
        next(user.store.glob("envs/*/logs"))
    )
    simulator.build(next(user.store.glob("envs/*/g1")), ["nvcuda.dll"], COMPILER, ["-DSTRAY=100"])
    assert user("verify", "--json", env=GTX_1650, status=1).json["findings"][0]["cause"] == "no-device-visible"
    assert user("doctor", "--env", "tf-gpu", "--json", env=GTX_1650, status=1).codes()[0] == "libcuda-shadowed"
