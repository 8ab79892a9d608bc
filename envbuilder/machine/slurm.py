"""The kinds of GPU node in a Slurm cluster, and the srun command that reaches one of each."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from envbuilder.machine.described import free_name
from envbuilder.model.errors import UnreachableError
from envbuilder.system import processes

# Best first. A node in any other state, or one marked * (silent) or $ (maintenance), takes no jobs.
_USABLE = ("idle", "mixed", "completing", "planned", "allocated")


class Node(NamedTuple):
    name: str
    partition: str
    state: str
    gres: str
    features: str

    @property
    def rank(self) -> int | None:
        state = self.state.rstrip("~#+-")
        return _USABLE.index(state) if state in _USABLE else None

    def srun(self, options: Sequence[str], wait: float, minutes: int) -> list[str]:
        """The user's `options` come last, so they win."""
        # A busy node may have only one GPU free, and one answer is better than a place in the queue.
        gres = self.gres if self.state.startswith("idle") else re.sub(r":\d+$", "", self.gres.split(",")[0]) + ":1"
        return [
            *("srun", "--nodes=1", "--ntasks=1", f"--time={minutes}", f"--immediate={max(2, round(wait))}"),
            *(f"--partition={self.partition}", f"--nodelist={self.name}", f"--gres={gres}", *options),
        ]


class NodeKind(NamedTuple):
    """Nodes with the same GPUs and features."""

    name: str
    nodes: tuple[Node, ...]

    @property
    def down(self) -> list[Node]:
        return [node for node in self.nodes if node.rank is None]

    @property
    def usable(self) -> list[Node]:
        return sorted((node for node in self.nodes if node.rank is not None), key=lambda node: node.rank or 0)


def parse_sinfo(text: str) -> list[NodeKind]:
    """Rows of node|partition|state|gres|features. A node in several partitions has several rows."""
    nodes: dict[str, Node] = {}
    for cells in (line.strip().split("|", 4) for line in text.splitlines()):
        if len(cells) == 5:
            entries = re.sub(r"\([^()]*\)", "", cells[3]).split(",")
            gres = ",".join(sorted(entry for entry in entries if entry.split(":")[0] == "gpu"))
            if gres and (cells[0] not in nodes or cells[1].endswith("*")):  # * marks the default partition
                nodes[cells[0]] = Node(cells[0], cells[1].rstrip("*"), cells[2].lower(), gres, cells[4])
    groups: dict[tuple[str, frozenset[str], str], list[Node]] = {}
    for node in nodes.values():
        # Without a GPU type, the partition is the only sign of what a node holds.
        place = "" if _gpu_types(node) else node.partition
        groups.setdefault((node.gres, frozenset(node.features.split(",")), place), []).append(node)
    kinds: dict[str, NodeKind] = {}
    for members in groups.values():
        stem = (
            re.sub(r"[^a-z\d]+", "-", (_gpu_types(members[0]) or members[0].partition).lower()).strip("-")[:56] or "gpu"
        )
        name = free_name(stem, kinds)
        kinds[name] = NodeKind(name, tuple(members))
    return list(kinds.values())


def _gpu_types(node: Node) -> str:
    return "-".join(re.findall(r"gpu:([^:,]*[^\d:,][^:,]*)", node.gres))


def node_kinds(partition: str | None) -> list[NodeKind]:
    command = ["sinfo", "--Node", "--noheader", "--format=%N|%P|%T|%G|%f"]
    try:
        status, output, errors = processes.run(
            command + ([f"--partition={partition}"] if partition else []), timeout=60
        )
    except OSError:
        raise UnreachableError(
            "sinfo was not found", hint="run this on a login node, or use --via 'ssh HOST'"
        ) from None
    if status != 0:
        raise UnreachableError(f"sinfo failed: {errors.strip() or 'no answer in 60 s'}")
    if not (kinds := parse_sinfo(output)):
        where = f"partition {partition!r}" if partition else "this cluster"
        raise UnreachableError(f"sinfo lists no GPU node in {where}", hint="`sinfo -o '%P %G'` shows where GPUs are")
    return kinds
