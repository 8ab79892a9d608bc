"""Machines from the labels of Kubernetes nodes."""

import json

import pytest

from envbuilder.machine.kubernetes import LABELS_QUERY
from envbuilder.system import textio
from tests.support.user import MANIFEST


def node(labels):
    return {"metadata": {"labels": {f"nvidia.com/{key}": value for key, value in labels.items()}}}


OLD = {"gpu.product": "Tesla-K80", "gpu.count": "2"}
OLD |= {"cuda.driver.major": "470", "cuda.driver.minor": "82", "cuda.driver.rev": "01"}
PARTITIONED = {"gpu.product": "NVIDIA-H100-80GB-HBM3-MIG-1g.10gb", "gpu.compute.major": "9", "gpu.compute.minor": "0"}
PARTITIONED |= {"cuda.driver-version.full": "580.65.06"}
MIXED = {"mig-1g.5gb.product": "A100-SXM4-40GB-MIG-1g.5gb"}


@pytest.fixture
def nodes(tmp_path):
    items = [node(labels) for labels in ({}, *[OLD] * 40, PARTITIONED, MIXED)]
    (tmp_path / "nodes").write_text(json.dumps({"kind": "List", "items": items}))
    return "nodes"


@pytest.fixture
def labels(tmp_path):
    """What the shorter query prints."""
    lines = [{"kubernetes.io/os": "linux"}, *({"nvidia.com/gpu.product": name} for name in ("Tesla-T4", "NVIDIA-L4"))]
    (tmp_path / "labels").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return "labels"


def test_each_kind_of_gpu_node_is_one_machine(cli, nodes):
    machines = cli("detect", "--from", nodes, "--json").json["machines"]
    found = [(machine["driver"], machine["gpus"][0]["compute_capability"]) for machine in machines.values()]
    assert found == [("470.82.01", "3.7"), ("580.65.06", "9.0"), (None, "8.0")]


def test_each_kind_is_saved_as_a_target(cli, nodes, tmp_path):
    cli("detect", "--from", nodes, "--save")
    assert (tmp_path / MANIFEST).read_text().count("[targets.") == 3


def test_the_nodes_are_planned_for_together(cli, nodes):
    assert len(cli("plan", "--from", nodes, "--json").json["groups"]) == 2


def test_too_many_nodes_get_a_shorter_query(cli, labels, monkeypatch):
    monkeypatch.setattr(textio, "MAX_BYTES", 10)
    assert LABELS_QUERY in cli("detect", "--from", labels, "--json", status=2).json["hint"]


def test_the_shorter_querys_output_is_read(cli, labels):
    assert list(cli("detect", "--from", labels, "--json").json["machines"]) == ["t4", "l4"]
