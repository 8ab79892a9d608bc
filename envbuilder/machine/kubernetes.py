"""Node kinds from `kubectl get nodes -o json`, through the labels of NVIDIA's GPU feature discovery."""

from __future__ import annotations

from typing import Any

from envbuilder.machine import names
from envbuilder.machine.described import add_kind, from_table, slug
from envbuilder.machine.model import Machine
from envbuilder.model.errors import InputError
from envbuilder.system.textio import parse_json

# A node's list of images is most of its JSON. This prints only the labels, one node a line.
LABELS_QUERY = "kubectl get nodes -o jsonpath='{range .items[*]}{.metadata.labels}{\"\\n\"}{end}'"


def read_label_lines(text: str, where: str) -> dict[str, Machine]:
    """Node kinds from the output of `LABELS_QUERY`."""
    lines = enumerate(text.split("\n"), 1)
    nodes = [{"metadata": {"labels": parse_json(line, where, number)}} for number, line in lines if line.strip()]
    return read_nodes({"items": nodes}, where)


def _labels(node: Any) -> dict[str, str]:
    metadata = node.get("metadata") if isinstance(node, dict) else None
    labels = metadata.get("labels") if isinstance(metadata, dict) else None
    return {k.removeprefix("nvidia.com/"): str(v) for k, v in labels.items()} if isinstance(labels, dict) else {}


def _machine(labels: dict[str, str], where: str) -> Machine | None:
    def joined(stem: str, *parts: str) -> str | None:
        return ".".join(labels[f"{stem}.{part}"] for part in parts if labels.get(f"{stem}.{part}")) or None

    # With the mixed MIG strategy, each profile has labels of its own; an instance has its parent's capability.
    product = labels.get("gpu.product") or next((v for k, v in labels.items() if k.endswith("gb.product")), None)
    capability = joined("gpu.compute", "major", "minor")
    if not (product or capability):
        return None
    name = (product or "").removesuffix("-SHARED").replace("-", " ")
    count = labels.get("gpu.count", "")
    gpu = {"name": name, "compute_capability": capability, "memory_mib": labels.get("gpu.memory")}
    arch = labels.get("kubernetes.io/arch", "")
    table = {
        "gpus": [gpu] * (min(int(count), 64) or 1 if count.isdecimal() and len(count) < 6 else 1),
        "driver": labels.get("cuda.driver-version.full") or joined("cuda.driver", "major", "minor", "rev"),
        "max_cuda": labels.get("cuda.runtime-version.full") or joined("cuda.runtime", "major", "minor"),
        "os": labels.get("kubernetes.io/os", "linux"),
        "arch": {"amd64": "x86_64", "arm64": "aarch64"}.get(arch, arch),
    }
    machine = from_table(table, lambda key: where)
    return machine._replace(findings=names.warn_of_unidentified(machine.gpus))


def read_nodes(document: dict[str, Any], where: str) -> dict[str, Machine]:
    items = document.get("items", [document])
    kinds: dict[str, Machine] = {}
    for labels in map(_labels, items if isinstance(items, list) else []):
        if machine := _machine(labels, f"{where}: node {labels.get('kubernetes.io/hostname', '')}".rstrip()):
            add_kind(kinds, slug(machine), machine)
    if not kinds:
        hint = "the nvidia.com/gpu.* labels come from GPU feature discovery, a part of NVIDIA's GPU Operator"
        raise InputError("no node has NVIDIA's GPU labels", where=where, hint=hint)
    return kinds
