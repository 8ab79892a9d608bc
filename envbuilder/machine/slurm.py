"""The kinds of GPU node in a Slurm cluster, and the srun command that reaches one of each."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from envbuilder.machine.target_names import LONGEST_NAME, free_name
from envbuilder.model.errors import UnreachableError
from envbuilder.system import processes

_SINFO_FIELDS = ("%N", "%P", "%T", "%G", "%m", "%f")  # those of a Node, in order
_SINFO_SECONDS = 60
_SHORTEST_WAIT = 2  # in seconds, that srun is told to wait for a node

# Best first. A node in any other state, or one marked * (silent) or $ (maintenance), takes no jobs.
_USABLE_STATES = ("idle", "mixed", "completing", "planned", "allocated")
_HARMLESS_MARKS = "~#+-"  # after a state, such as ~ for a node that is switched off until a job comes


class JobSize(NamedTuple):
    """What a job asks for. Some clusters give only 256 MB of memory unless asked; with 0, it does not ask."""

    minutes: int
    memory_mb: int


class Node(NamedTuple):
    """A node with GPUs, as sinfo lists it."""

    name: str
    partition: str
    state: str
    gres: str  # its GPUs as Slurm's "generic resources": gpu:COUNT or gpu:TYPE:COUNT, with commas between
    memory_mb: int
    features: str

    @property
    def plain_state(self) -> str:
        return self.state.rstrip(_HARMLESS_MARKS)

    @property
    def takes_jobs(self) -> bool:
        return self.plain_state in _USABLE_STATES

    @property
    def gpu_types(self) -> str:
        """The types in `gres`, joined by hyphens; empty where the cluster only counts its GPUs."""
        return "-".join(re.findall(r"gpu:([^:,]*[^\d:,][^:,]*)", self.gres))

    def srun(self, options: Sequence[str], wait: float, size: JobSize) -> list[str]:
        """Return the prefix that runs a command on this node. The user's `options` come last, so they win."""
        return [
            "srun",
            "--nodes=1",
            "--ntasks=1",
            f"--time={size.minutes}",
            f"--immediate={max(_SHORTEST_WAIT, round(wait))}",
            f"--partition={self.partition}",
            f"--nodelist={self.name}",
            f"--gres={self._gres_to_ask_for()}",
            *self._memory_option(size.memory_mb, options),
            *options,
        ]

    def _memory_option(self, wanted_mb: int, users_options: Sequence[str]) -> list[str]:
        """Ask for memory, unless the user does, or the cluster does not count it: then its nodes claim to have 1 MB."""
        is_asked_for = any(re.match(r"--mem(-per-\w+)?(=|$)", option) for option in users_options)
        memory_mb = min(wanted_mb, self.memory_mb // 2)
        return [f"--mem={memory_mb}"] if memory_mb and not is_asked_for else []

    def _gres_to_ask_for(self) -> str:
        """Return all the GPUs of an idle node, and one of a busy node: an answer is better than a place in a queue."""
        if self.state.startswith("idle"):
            return self.gres
        first_entry, _, _ = self.gres.partition(",")
        without_count = re.sub(r":\d+$", "", first_entry)
        return f"{without_count}:1"


class NodeKind(NamedTuple):
    """Nodes with the same GPUs and features."""

    name: str
    nodes: tuple[Node, ...]

    @property
    def down(self) -> list[Node]:
        return [node for node in self.nodes if not node.takes_jobs]

    @property
    def usable(self) -> list[Node]:
        """The nodes that take jobs, the least busy first."""
        nodes = [node for node in self.nodes if node.takes_jobs]
        return sorted(nodes, key=lambda node: _USABLE_STATES.index(node.plain_state))


def node_kinds(partition: str | None) -> list[NodeKind]:
    """Ask sinfo for the kinds of GPU node in a partition, or in the whole cluster. Having none is an error."""
    command = ["sinfo", "--Node", "--noheader", f"--format={'|'.join(_SINFO_FIELDS)}"]
    if partition:
        command.append(f"--partition={partition}")
    try:
        done = processes.run(command, timeout=_SINFO_SECONDS)
    except OSError:
        hint = "run this on a login node, or use --via 'ssh HOST'"
        raise UnreachableError("sinfo was not found", hint=hint) from None
    if done.status != 0:
        reason = done.errors.strip() or f"no answer in {_SINFO_SECONDS} s"
        raise UnreachableError(f"sinfo failed: {reason}")
    kinds = parse_sinfo(done.output)
    if not kinds:
        where = f"partition {partition!r}" if partition else "this cluster"
        raise UnreachableError(f"sinfo lists no GPU node in {where}", hint="`sinfo -o '%P %G'` shows where GPUs are")
    return kinds


def parse_sinfo(text: str) -> list[NodeKind]:
    """Return the kinds of GPU node in sinfo's rows of node|partition|state|gres|memory|features."""
    kinds: dict[str, NodeKind] = {}
    for nodes in _grouped_by_hardware(_gpu_nodes(text)):
        name = free_name(_name_for_kind_of(nodes[0]), kinds)
        kinds[name] = NodeKind(name, tuple(nodes))
    return list(kinds.values())


def _gpu_nodes(text: str) -> list[Node]:
    """Return each node that has GPUs. One with rows for several partitions is taken in the default, or the first."""
    nodes: dict[str, Node] = {}
    for line in text.splitlines():
        cells = line.strip().split("|", maxsplit=len(_SINFO_FIELDS) - 1)
        if len(cells) != len(_SINFO_FIELDS):
            continue
        name, partition, state, all_gres, memory, features = cells
        gres = _gpus_among(all_gres)
        is_default_partition = partition.endswith("*")
        if gres and (name not in nodes or is_default_partition):
            memory_mb = int(memory) if re.fullmatch(r"[0-9]{1,12}", memory) else 0
            nodes[name] = Node(name, partition.rstrip("*"), state.lower(), gres, memory_mb, features)
    return list(nodes.values())


def _gpus_among(gres: str) -> str:
    """Return only the GPUs of a node's resources, sorted and without sockets: gpu:k80:2 of gpu:k80:2(S:0-1),mps:1."""
    entries = re.sub(r"\([^()]*\)", "", gres).split(",")
    return ",".join(sorted(entry for entry in entries if entry == "gpu" or entry.startswith("gpu:")))


def _grouped_by_hardware(nodes: list[Node]) -> list[list[Node]]:
    groups: dict[object, list[Node]] = {}
    for node in nodes:
        features = frozenset(node.features.split(","))
        # Without a GPU type, the partition is the only sign of what a node holds.
        partition = "" if node.gpu_types else node.partition
        groups.setdefault((node.gres, features, partition), []).append(node)
    return list(groups.values())


def _name_for_kind_of(node: Node) -> str:
    words = re.findall(r"[a-z\d]+", (node.gpu_types or node.partition).lower())
    return "-".join(words)[:LONGEST_NAME] or "gpu"
