"""Say what a plan assumed of each target, and what it leaves outside the stack."""

from collections.abc import Iterator

from envbuilder.catalog.model import Catalog
from envbuilder.machine.model import Machine, Targets
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import TITLES
from envbuilder.model.stack import Stack
from envbuilder.model.versions import show
from envbuilder.selection.advice import oldest_driver
from envbuilder.selection.choose import (
    DEFAULT_RANGE,
)
from envbuilder.selection.plans import Group


def prefix_for(name: str, targets: Targets) -> str:
    """Return the start of a message about one target, which names it only if there are others."""
    return f"{name}: " if len(targets) > 1 else ""


def assumptions_about(group: Group, given: Targets, catalog: Catalog) -> Iterator[Finding]:
    """Say what was assumed for each part that a target's description left out."""
    for name, machine in group.targets.items():
        prefix = prefix_for(name, given)
        if not given[name].os:
            yield finding("assumed-linux", "note", f"{prefix}assuming Linux", "give --os for Windows or WSL2")
        if not given[name].gpus and machine.gpus:
            message = prefix + _assumed_gpus(machine, group.stack)
            yield finding("assumed-gpus", "note", message, "describe the real machine with --gpu and --driver")
        if not machine.driver and not machine.max_cuda:
            message = prefix + _assumed_driver(machine, group.stack, catalog)
            yield finding("assumed-driver", "note", message, "give --driver to have it checked")


def kept_on_cpu(group: Group) -> Iterator[Finding]:
    """Name each framework that the project keeps out of the stack."""
    for framework in group.wanted.kept_on_cpu(group.platform):
        message = f"{TITLES[framework]} is installed too, outside the stack and not for the GPU"
        yield finding("framework-on-cpu", "note", message, "none needed")


def _assumed_gpus(machine: Machine, stack: Stack) -> str:
    capabilities = [show(gpu.capability) for gpu in machine.gpus if gpu.capability]
    message = f"no GPU is known, so this is for compute capabilities {capabilities[0]} to {capabilities[-1]}"
    if len(capabilities) < len(DEFAULT_RANGE):
        whole = f"{show(DEFAULT_RANGE[0])} to {show(DEFAULT_RANGE[-1])}"
        message += f", the part of the default range ({whole}) that {stack.title} serves"
    return message


def _assumed_driver(machine: Machine, stack: Stack, catalog: Catalog) -> str:
    for_all = oldest_driver(machine, stack, catalog)
    for_first = oldest_driver(machine._replace(gpus=machine.gpus[:1]), stack, catalog)
    message = f"the driver is unknown; this stack needs driver {for_all} or later"
    if for_first != for_all:
        message += f" ({for_first} is enough for the older GPUs)"
    return message
