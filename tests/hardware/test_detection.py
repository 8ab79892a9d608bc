"""Each comparison with nvidia-smi can fail, none fails on a healthy machine, and a record keeps nothing personal."""

import copy
import getpass
import json
import socket
from pathlib import Path

import pytest

from envbuilder.machine import live
from tools.hardware import detection
from tools.hardware.privacy import without_personal_details

A100 = "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6"
T4 = "GPU-5fd4a1c0-86f1-47a3-b2e9-0c61d7aa3e58"
MIG = "MIG-c7384736-a75d-5afc-978f-d2f1294409fd"


def bare(uuid):
    return uuid.removeprefix("GPU-").replace("-", "")


@pytest.fixture
def readings():
    """Two GPUs, which CUDA numbers otherwise than NVML does."""
    t4 = {"name": "Tesla T4", "uuid": T4, "capability": [7, 5], "memory": 15360}
    a100 = {"name": "NVIDIA A100-SXM4-80GB", "uuid": A100, "capability": [8, 0], "memory": 81920}
    for_cuda = [gpu | {"uuid": bare(gpu["uuid"]), "memory": gpu["memory"] - 500, "mode": 0} for gpu in (a100, t4)]
    return {
        "system": {"platform": "linux", "arch": "x86_64", "visible": None},
        "nvml": {"status": 0, "driver": "550.54.14", "cuda": 12040, "gpus": [t4, a100]},
        "cuda": {"status": 0, "path": "/usr/lib/libcuda.so.550.54.14", "error": 0, "cuda": 12040, "gpus": for_cuda},
    }


@pytest.fixture
def answers():
    outputs = {
        "gpus": f"0, {T4}, Tesla T4, 15360, Default\n1, {A100}, NVIDIA A100-SXM4-80GB, 81920, Default\n",
        "driver_version": "0, 550.54.14\n1, 550.54.14\n",
        "compute_cap": "0, 7.5\n1, 8.0\n",
        "mig.mode.current": "0, [N/A]\n1, Disabled\n",
        "table": "| NVIDIA-SMI 550.54.14   Driver Version: 550.54.14   CUDA Version: 12.4 |\n",
        "list": f"GPU 0: Tesla T4 (UUID: {T4})\n",
    }
    return {name: {"status": 0, "output": output} for name, output in outputs.items()}


def named(status, readings, answers):
    _, part = detection.examine(readings, answers)
    return [check.name for check in part.checks if check.status == status]


def reword(answers, question, old, new):
    assert old in answers[question]["output"]
    answers[question]["output"] = answers[question]["output"].replace(old, new)


def test_a_healthy_machine_passes_every_check(readings, answers):
    _, part = detection.examine(readings, answers)
    assert [check.status for check in part.checks] == ["passed"] * 15


@pytest.mark.parametrize(
    ("question", "old", "new", "failed"),
    [
        ("driver_version", "54.14", "54.15", ["driver"]),
        ("table", "CUDA Version: 12.4", "CUDA UMD Version: 12.5", ["CUDA"]),
        ("compute_cap", "8.0", "8.6", ["GPU:0 capability"]),
        ("gpus", "Tesla T4", "Tesla T40", ["GPU:1 name"]),
        ("gpus", "15360", "15362", ["GPU:1 memory"]),
        ("gpus", "15360", "15358", ["GPU:1 memory"]),
        ("gpus", "15360", "15361", []),
        ("gpus", "15360, Default", "15360, Exclusive_Process", ["GPU:1 compute mode"]),
        ("gpus", "GPU-5fd4", "GPU-0000", ["GPU:1 UUID"]),
        ("gpus", f"0, {T4}, Tesla T4, 15360, Default\n", "", ["count", "visible", "GPU:1 identity"]),
        ("gpus", "0, GPU", "WARNING: infoROM is corrupted at gpu 0000:00:04.0\n0, GPU", []),
    ],
)
def test_each_difference_fails_its_own_check(readings, answers, question, old, new, failed):
    reword(answers, question, old, new)
    assert named("failed", readings, answers) == failed


def test_matching_libcudas_gpus_to_the_wrong_uuids_would_show(readings, answers, monkeypatch):
    monkeypatch.setattr(live, "_twin_of", lambda gpu, listed: listed[0])
    assert {"GPU:0 UUID", "GPU:1 UUID"} <= set(named("failed", readings, answers))


def test_what_an_old_nvidia_smi_does_not_report_is_skipped(readings, answers):
    answers["compute_cap"] = {"status": 2, "output": 'Field "compute_cap" is not a valid field to query.\n'}
    reword(answers, "table", "12.4", "N/A")
    assert named("skipped", readings, answers) == ["CUDA", "GPU:0 capability", "GPU:1 capability"]


@pytest.mark.parametrize("status", [18, None])
def test_an_nvidia_smi_that_fails_or_hangs_is_a_failure_and_an_absent_one_is_not(readings, status):
    assert named("failed", readings, {"gpus": {"status": status, "output": "Failed"}}) == ["nvidia-smi"]
    assert named("skipped", readings, None) == ["nvidia-smi"]


def test_a_gpu_that_only_nvidia_smi_sees_is_not_taken_for_none(readings, answers):
    readings |= {"nvml": {"status": 0}, "cuda": {"status": 0}}
    machine, part = detection.examine(readings, answers)
    assert detection.has_no_gpu(machine, None)
    assert not detection.has_no_gpu(machine, answers) and part.has_failed


@pytest.mark.parametrize(
    ("variable", "failed"),
    [("0", []), ("GPU-8932f937", []), ("0,7,1", []), ("0,1", ["visible"]), (T4, ["visible"])],
)
def test_cuda_must_have_the_gpus_that_the_variable_picks(readings, answers, variable, failed):
    readings["system"]["visible"] = variable
    del readings["cuda"]["gpus"][1]
    assert named("failed", readings, answers) == failed


def test_a_mig_instance_is_compared_with_its_gpu(readings, answers):
    readings["system"]["visible"] = MIG
    readings["cuda"]["gpus"] = [
        readings["cuda"]["gpus"][0] | {"name": "NVIDIA A100-SXM4-80GB MIG 1g.10gb", "memory": 9728}
    ]
    assert named("failed", readings, answers) == ["visible", "GPU:0 name", "GPU:0 memory"]
    reword(answers, "mig.mode.current", "Disabled", "Enabled")
    assert named("failed", readings, answers) == []


def test_without_nvidia_ml_py_libcudas_smaller_memory_will_do(readings, answers):
    readings["nvml"] = {"status": 0, "exception": "ModuleNotFoundError('pynvml')"}
    assert named("failed", readings, answers) == []
    assert named("skipped", readings, answers) == ["NVML", "driver", "count"]
    reword(answers, "gpus", "15360", "30720")
    assert named("failed", readings, answers) == ["GPU:1 memory"]


def test_only_a_compatibility_library_may_have_another_cuda(readings, answers):
    readings["cuda"]["cuda"] = 13000
    assert named("failed", readings, answers) == ["CUDA"]
    readings["cuda"]["path"] = "/usr/local/cuda/compat/libcuda.so.580.65.06"
    assert named("failed", readings, answers) == []


@pytest.mark.parametrize("variable", [None, f"GPU-893,{T4}"])
def test_a_record_loses_what_is_personal_and_replays_as_before(readings, answers, monkeypatch, variable):
    monkeypatch.setattr(getpass, "getuser", lambda: "default")
    monkeypatch.setattr(socket, "gethostname", lambda: "walrus.example.org")
    monkeypatch.setattr(Path, "home", lambda: Path("/nfs/people/Ada Lovelace"))
    readings["system"] |= {"visible": variable, "module": "NVRM version: Module  550.54.14  (carol@buildbox)"}
    readings["cuda"]["path"] = "/scratch/moonshot/lib/libcuda.so.1"
    readings["nvml"]["gpus"][0]["processes"] = [[4242, "secret-experiment", 300]]
    answers["table"]["output"] += "| Processes: |\n| 0  4242  C  other-experiment  300MiB |\n"
    answers["list"]["output"] += f"  MIG 1g.10gb Device 0: (UUID: {MIG})\nGPU 2: Tesla K20 (S/N: 0324512033978)\n"
    log = (
        "walrus cannot reach https://bob:hunter2@mirror.example.net/simple for /nfs/people/Ada Lovelace/thesis/a.py "
        r"or D:\Dave Smith\grant\b.py on /device:GPU:0"
    )
    _, part = detection.examine(readings, answers)
    results = {"detection": part.to_json(), "frameworks": {"checks": [{"detail": log}]}}
    untouched = copy.deepcopy(results)

    cleaned = without_personal_details(results)
    personal = ["8932f937", "GPU-893", "20bd9faed9f6", "5fd4a1c0", "c7384736", "0324512033978", "4242", "experiment"]
    personal += ["carol", "buildbox", "walrus", "bob", "hunter2", "example", "Lovelace", "thesis", "moonshot", "Dave"]
    assert [word for word in personal if word not in json.dumps(results)] == []
    assert [word for word in personal if word in json.dumps(cleaned)] == []
    assert results == untouched and "/device:GPU:0" in cleaned["frameworks"]["checks"][0]["detail"]

    kept = cleaned["detection"]
    machine, replayed = detection.examine(kept["readings"], kept["nvidia_smi"])
    assert [check.status for check in replayed.checks] == ["passed"] * 15
    assert machine.to_json() == kept["machine"]
