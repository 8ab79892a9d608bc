"""What frameworks depend on besides a GPU's capability is read, and survives in machine files and targets."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuilder.machine import cluster, live, names, probe, slurm
from envbuilder.machine.described import from_table, to_table
from envbuilder.machine.machine_file import read_machines
from envbuilder.machine.model import Gpu, Machine
from envbuilder.machine.source import machine_flags
from tests.support.files import write_script
from tests.support.scenarios import scenario
from tests.support.simulator import AMPERE, SMALL_BESIDE_LARGE, TWO_GPUS, VIRTUAL
from tests.support.user import MANIFEST

REFUSING_SRUN = """#!/bin/sh
case "$*" in *--mem*) echo 'srun: error: do not request memory on this cluster' >&2; exit 1 ;; esac
exec sh
"""
TRAITS = {"multiprocessors": 40, "vmm": False, "compute_mode": "exclusive", "used_mib": 500}


@scenario
def detected(user, driver):
    return user("detect", "--json", env=driver | VIRTUAL | {"SIM_MODE": "3", "SIM_USER": "1:500"})


def test_each_trait_is_read_from_the_driver(detected):
    (gpu,) = detected.json["gpus"]
    assert {key: gpu[key] for key in TRAITS} == TRAITS


def test_a_machine_file_keeps_each_trait(detected):
    (machine,) = read_machines(detected.out, "machine.json").values()
    assert {key: machine.gpus[0].to_json()[key] for key in TRAITS} == TRAITS


def test_a_driver_too_old_to_be_asked_leaves_vmm_unknown(detect):
    old = {"SIM_GPUS": "Tesla K80:3.7:11441", "SIM_DRIVER": "418.39", "SIM_CUDA": "10010"}
    assert detect(old).json["gpus"][0]["vmm"] is None


def test_a_gpu_on_which_nothing_may_compute_is_warned_of(detect):
    assert detect(AMPERE | {"SIM_MODE": "2"}).codes("warning") == ["gpu-busy"]


@pytest.mark.parametrize(
    ("machine", "line"),
    [
        (AMPERE | {"SIM_NO_VMM": "1"}, "NVIDIA GeForce RTX 3060 (8.6) without VMM"),
        (AMPERE | {"SIM_GPUS": VIRTUAL["SIM_GPUS"]}, "NVIDIA A10-24Q (8.6) with VMM"),
        (SMALL_BESIDE_LARGE, "Quadro K620 (5.0) with 3 multiprocessors"),
        (AMPERE | {"SIM_FAULT": "nvml-crash"}, "nvml = false"),
    ],
)
def test_a_target_keeps_a_trait_that_matters_in_the_second_format(detect, user, machine, line):
    detect(machine, "--save")
    assert line in user.read(MANIFEST) and "version = 2" in user.read(MANIFEST)


def test_a_target_whose_name_says_it_all_stays_in_the_first_format(detect, user):
    detect(VIRTUAL, "--save")
    assert '["NVIDIA A10-24Q (8.6)"]' in user.read(MANIFEST) and "version = 1" in user.read(MANIFEST)


def test_the_size_of_a_lone_gpu_is_not_recorded():
    assert to_table(Machine(gpus=(Gpu("Quadro K620", (5, 0), multiprocessors=3),)))["gpus"] == ["Quadro K620 (5.0)"]


@pytest.mark.parametrize(
    "name",
    ["GRID T4-4Q", "NVIDIA A10-24Q", "a10-24q", "GRID A100D-1-10C (8.0)", "RTX Pro 6000 DC-1-24Q MIG 1g.24gb (12.0)"],
)
def test_a_virtual_gpu_is_known_by_its_name(name):
    assert names.parse_gpu(name).has_vmm is False


def test_no_physical_gpu_has_such_a_name():
    assert [name for name, _ in names.known_gpus() if names.vmm_implied_by(name) is False and "GRID" not in name] == []


def test_a_virtual_gpu_is_known_by_its_kubernetes_label():
    labels = {"kubernetes.io/arch": "amd64", "nvidia.com/gpu.product": "NVIDIA-A10-24Q", "nvidia.com/gpu.count": "1"}
    (machine,) = read_machines(json.dumps(labels), "labels").values()
    assert machine.gpus[0].has_vmm is False


@given(
    name=st.sampled_from(["Tesla T4", "GRID T4-4Q", "compute capability 7.5"]),
    has_vmm=st.booleans(),
    multiprocessors=st.integers(1, 7),
)
def test_a_gpu_is_read_back_as_it_was_spelt(name, has_vmm, multiprocessors):
    gpu = Gpu(name, (7, 5), has_vmm=has_vmm, multiprocessors=multiprocessors)
    read = names.parse_gpu(names.spell(gpu))
    assert read._replace(has_vmm=read.has_vmm is not False) == gpu


def test_the_flags_that_name_a_machine_again_keep_its_traits():
    machine = from_table({"gpus": ["A10-24Q", "T4"]}, str)
    assert machine_flags(machine) == ' --gpu 7.5 --gpu "8.6 without VMM"'


def test_nvml_that_crashes_while_cuda_works_is_only_a_warning(detect):
    result = detect(TWO_GPUS | {"SIM_FAULT": "nvml-crash"})
    assert (len(result.json["gpus"]), result.json["nvml"], result.codes()) == (2, False, ["nvml-unavailable"])


@pytest.mark.parametrize(("users_limit", "codes"), [("", ["driver-hung"]), ("60", [])])
def test_a_slow_driver_is_waited_for_as_long_as_the_user_says(driver, monkeypatch, users_limit, codes):
    monkeypatch.setattr(probe, "TIME_LIMIT", 0.2)
    monkeypatch.setenv(probe.TIME_LIMIT_VARIABLE, users_limit)
    machine = live.detect(variables=os.environ | driver | AMPERE | {"SIM_SLOW": "1"})
    assert [item.code for item in machine.findings] == codes


def test_more_cards_are_given_more_time():
    assert [probe.time_limit(cards) for cards in (0, 1, 8)] == [17, 17, 52]


@pytest.mark.parametrize(
    ("node_memory", "options", "asked"),
    [
        ("192000", [], ["--mem=4096"]),
        ("4000", [], ["--mem=2000"]),
        ("1", [], []),
        ("192000", ["--mem-per-cpu=2G"], ["--mem-per-cpu=2G"]),
        ("192000", ["--mem", "9G"], ["--mem"]),
    ],
)
def test_a_job_asks_for_memory_unless_the_user_does_or_slurm_does_not_count_it(node_memory, options, asked):
    (kind,) = slurm.parse_sinfo(f"n1|gpu|idle|gpu:1|{node_memory}|(null)")
    assert [
        word for word in kind.nodes[0].srun(options, 5, slurm.JobSize(1, 4096)) if word.startswith("--mem")
    ] == asked


def test_a_cluster_that_refuses_any_request_for_memory_is_asked_again_without(driver, tmp_path, monkeypatch):
    srun = write_script(tmp_path / "bin" / "srun", REFUSING_SRUN)
    for name, value in (driver | AMPERE | {"PATH": f"{srun.parent}:{os.environ['PATH']}"}).items():
        monkeypatch.setenv(name, value)
    (kind,) = slurm.parse_sinfo("n1|gpu|idle|gpu:1|192000|(null)")
    source, findings = cluster.reach(kind, cluster.SlurmOptions(None, [], wait=5), slurm.JobSize(1, 4096))
    assert (len(source.execution_host.gpus), findings) == (1, [])


@pytest.mark.parametrize(
    ("name", "capability"),
    [
        ("GRID A100D-40C", (8, 0)),
        ("GRID A100D-1-10C", (8, 0)),
        ("NVIDIA H100XM-80C", (9, 0)),
        ("NVIDIA H100L-94C", (9, 0)),
        ("GRID V100DX-16Q", (7, 0)),
        ("GRID A100-1-5C", (8, 0)),
        ("NVIDIA L40S-48Q", (8, 9)),
    ],
)
def test_a_virtual_gpu_is_identified_whatever_its_board(name, capability):
    assert names.parse_gpu(name).capability == capability
