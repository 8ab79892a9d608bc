"""Node kinds from `kubectl get nodes -o json`, through the labels of NVIDIA's GPU feature discovery."""

from envbuilder.machine import names
from envbuilder.machine.described import from_table
from envbuilder.machine.model import MOST_GPUS, Machine, standard_arch
from envbuilder.machine.target_names import add_kind, slug
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError
from envbuilder.system.textio import parse_json

# A node's list of images is most of its JSON. This prints only the labels, one node a line.
LABELS_QUERY = "kubectl get nodes -o jsonpath='{range .items[*]}{.metadata.labels}{\"\\n\"}{end}'"

_MOST_DIGITS_IN_COUNT = 5

# One node's labels. NVIDIA's are without their prefix: "gpu.count" for nvidia.com/gpu.count.
Labels = dict[str, str]


def read_nodes(document: Json, where: str) -> dict[str, Machine]:
    """Return the kinds of GPU node, by name, in kubectl's JSON for a list of nodes or for one."""
    nodes = document.get("items", [document])
    if not isinstance(nodes, list):
        nodes = []
    return _kinds_among([_labels_of(node) for node in nodes], where)


def read_label_lines(text: str, where: str) -> dict[str, Machine]:
    """Return the kinds of GPU node, by name, in the output of `LABELS_QUERY`."""
    nodes = []
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            nodes.append(_as_labels(parse_json(line, where, number)))
    return _kinds_among(nodes, where)


def _labels_of(node: object) -> Labels:
    metadata = node.get("metadata") if isinstance(node, dict) else None
    return _as_labels(metadata.get("labels")) if isinstance(metadata, dict) else {}


def _as_labels(parsed: object) -> Labels:
    if not isinstance(parsed, dict):
        return {}
    return {key.removeprefix("nvidia.com/"): str(value) for key, value in parsed.items()}


def _kinds_among(nodes: list[Labels], where: str) -> dict[str, Machine]:
    kinds: dict[str, Machine] = {}
    for labels in nodes:
        place = f"{where}: node {labels.get('kubernetes.io/hostname', '')}".rstrip()
        if machine := _machine_of(labels, place):
            add_kind(kinds, slug(machine), machine)
    if not kinds:
        hint = "the nvidia.com/gpu.* labels come from GPU feature discovery, a part of NVIDIA's GPU Operator"
        raise InputError("no node has NVIDIA's GPU labels", where=where, hint=hint)
    return kinds


def _machine_of(labels: Labels, where: str) -> Machine | None:
    """Return the machine that a node's labels describe; None if they name no GPU."""
    product = _product(labels)
    capability = _dotted(labels, "gpu.compute", "major", "minor")
    if not product and not capability:
        return None
    name = product.removesuffix("-SHARED").replace("-", " ")  # the suffix marks a GPU that pods take in turns
    gpu = {"name": name, "compute_capability": capability, "memory_mib": labels.get("gpu.memory")}
    table = {
        "gpus": [gpu] * _gpu_count(labels),
        "driver": labels.get("cuda.driver-version.full") or _dotted(labels, "cuda.driver", "major", "minor", "rev"),
        "max_cuda": labels.get("cuda.runtime-version.full") or _dotted(labels, "cuda.runtime", "major", "minor"),
        "os": labels.get("kubernetes.io/os", "linux"),
        "arch": standard_arch(labels.get("kubernetes.io/arch", "")),
    }
    machine = from_table(table, lambda key: where)
    return machine._replace(findings=names.warn_of_unidentified(machine.gpus))


def _product(labels: Labels) -> str:
    """Return the label that names the GPU, or else one that names a MIG instance, which has its GPU's capability.

    With the mixed MIG strategy, each profile has labels of its own, such as mig-1g.5gb.product.
    """
    of_instances = (value for key, value in labels.items() if key.endswith("gb.product"))
    return labels.get("gpu.product") or next(of_instances, "")


def _gpu_count(labels: Labels) -> int:
    """Return how many GPUs the node has; one if the label is missing or makes no sense."""
    count = labels.get("gpu.count", "")
    if not count.isdecimal() or len(count) > _MOST_DIGITS_IN_COUNT:
        return 1
    return max(1, min(int(count), MOST_GPUS))


def _dotted(labels: Labels, stem: str, *parts: str) -> str | None:
    """Join a version that has a label for each part, such as gpu.compute.major and gpu.compute.minor."""
    values = [labels.get(f"{stem}.{part}") for part in parts]
    return ".".join(filter(None, values)) or None
