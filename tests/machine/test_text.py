"""Machines from what people paste: nvidia-smi's table and its CSV, and our own JSON."""

import json
from pathlib import Path

import pytest

from envbuilder.machine.machine_file import read_machines
from tests.support.logs import SMI
from tests.support.packages import NEWEST_RELEASE
from tests.support.samples import MACHINE

CUT_OFF = "NVIDIA GeForce ..."


def saved_table(name):
    Path("smi").write_bytes(SMI.format(name, 0).encode("utf-16"))
    return "smi"


@pytest.mark.parametrize(
    ("name", "capability", "codes"),
    [("Tesla V100-SXM2...", "7.0", []), (CUT_OFF, None, ["gpu-unidentified"]), ("NVIDIA RTX A4000", "8.6", [])],
)
def test_nvidia_smis_table_gives_the_machine(cli, name, capability, codes):
    result = cli("detect", "--from", saved_table(name), "--json")
    assert (result.json["driver"], result.json["max_cuda"], result.codes()) == ("535.104.05", "12.2", codes)
    assert [(gpu["compute_capability"], gpu["memory_mib"]) for gpu in result.json["gpus"]] == [(capability, 15360)]


@pytest.mark.parametrize(("name", "status"), [("Tesla V100-SXM2...", 0), (CUT_OFF, 2), ("NVIDIA RTX A4000", 0)])
def test_only_an_identified_gpu_is_planned_for(cli, name, status):
    assert (cli("plan", "--from", saved_table(name), "--json", status=status).pins is None) == bool(status)


@pytest.mark.parametrize("name", ["Tesla V100-SXM2...", CUT_OFF, "NVIDIA RTX A4000"])
def test_the_gpu_can_be_given_beside_the_table(cli, name):
    assert cli("plan", "--from", saved_table(name), "--gpu", "8.6", "--json").pins["tensorflow"] == NEWEST_RELEASE


@pytest.mark.parametrize(
    "saved",
    [
        "name, driver_version, memory.total [MiB], compute_cap\nA9 Custom, 535.54, 40960 MiB, 8.0",
        "name;driver_version;memory.total [MiB];compute_cap;;\nA9 Custom;535,54;40960 MiB;8;;\n;;;;;",
        "name\tdriver_version\tmemory.total [MiB]\tcompute_cap\nA9 Custom\t535.54\t40960 MiB\t8.0",
        '"name"," driver_version"," memory.total [MiB]"," compute_cap"\n"A9 Custom"," 535.54"," 40960 MiB"," 8.0"',
        "Our GPUs\nName,Driver Version,MEMORY.TOTAL [MIB],Compute_Cap\n\nA9 Custom,535.54,40960 MiB,8",
    ],
)
def test_nvidia_smis_csv_as_a_spreadsheet_saves_it(cli, tmp_path, saved):
    (tmp_path / "gpus.csv").write_text(saved)
    found = cli("detect", "--from", "gpus.csv", "--json").json
    gpus = [(gpu["name"], gpu["compute_capability"], gpu["memory_mib"]) for gpu in found["gpus"]]
    assert (found["driver"], gpus) == ("535.54", [("A9 Custom", "8.0", 40960)])


@pytest.mark.parametrize("header", ["name, serial", "vbios_version, name", "gpu_name, clocks.max.sm [MHz]"])
def test_nvidia_smis_csv_gives_every_gpu_whatever_else_was_queried(cli, tmp_path, header):
    row = "123, {}" if header.endswith("name") else "{}, 123"
    (tmp_path / "gpus.csv").write_text("\n".join([header, row.format("Tesla T4"), row.format("Tesla K80")]))
    gpus = cli("detect", "--from", "gpus.csv", "--json").json["gpus"]
    assert [gpu["name"] for gpu in gpus] == ["Tesla T4", "Tesla K80"]


def test_our_own_json_in_a_code_fence():
    assert read_machines(f"# mine\n```json\n{MACHINE}\n```\n", "") == read_machines(MACHINE, "")


def test_listings_that_people_published(cli, shared):
    folder = shared / "cases" / "smi"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        result = cli("detect", "--from", folder / name, "--json", status=int(bool(expected["error"])))
        gpus = [{key: gpu[key] for key in ("name", "compute_capability", "memory_mib")} for gpu in result.json["gpus"]]
        found = (result.json["driver"], result.json["max_cuda"], gpus)
        assert found == (expected["driver"], expected["max_cuda"], expected["gpus"]), name
        assert expected["error"] in [None, *result.causes], name
