"""The GPUs that TensorFlow's log names, in the forms that its releases have printed."""

import re

from envbuilder.machine.model import Gpu
from envbuilder.machine.names import gpu_named
from envbuilder.system.pasted import Pasted

_NAME = r"(?P<name>[^:,]{2,60}?)"
_CAPABILITY = r"(?P<major>\d{1,2})(?:\.|minor:)(?P<minor>\d)"
# For squashed text, the most telling first. `id` tells the GPUs of one machine apart.
_FORMS = (
    rf"founddevice(?P<id>\d+)withproperties:(?:pcibusid:[\da-f:]+\.\d)?name:{_NAME}(?:computecapability|major):{_CAPABILITY}",
    rf"pcibusid:(?P<id>[\da-f:]+\.\d)name:{_NAME}computecapability:{_CAPABILITY}",
    rf"device:(?P<id>\d+),name:{_NAME},pcibusid:[\da-f:.]+(?:,|\)withcuda)computecapability:?{_CAPABILITY}",
    rf"streamexecutordevice\((?P<id>\d+)\):{_NAME},computecapability{_CAPABILITY}",
    rf"(?P<id>)name:{_NAME}major:{_CAPABILITY}",
)
_MEMORY = r"(?:devicememorysize|totalmemory):(\d{1,4}(?:\.\d{1,3})?)gib"
_MOST_GPUS = 64


def gpus_in_log(pasted: Pasted) -> list[Gpu]:
    """Return the GPUs of the first form that the text has."""
    for form in _FORMS:
        by_id: dict[str, Gpu] = {}
        for match in re.finditer(form, pasted.flat):
            if match["id"] not in by_id and len(by_id) < _MOST_GPUS:
                by_id[match["id"]] = _gpu_at(match, pasted)
        if by_id:
            return list(by_id.values())
    return []


def _gpu_at(match: re.Match[str], pasted: Pasted) -> Gpu:
    memory = re.search(_MEMORY, pasted.flat[match.end() : match.end() + 120])
    name = pasted.original(*match.span("name"))
    return gpu_named(name, f"{match['major']}.{match['minor']}", float(memory[1]) * 1024 if memory else None)
