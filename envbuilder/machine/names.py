"""From a GPU's name, as people type it, to its compute capability."""

from __future__ import annotations

import functools
import re
from pathlib import Path

from envbuilder.machine.model import Gpu
from envbuilder.model.errors import InputError
from envbuilder.model.findings import Finding, finding
from envbuilder.model.versions import Numbers, numbers, parse_capability, show

_BRANDS = {"nvidia", "nv", "geforce", "tesla", "tm", "r", "corporation"}
_NOISE = {"gpu", "graphics", "card", "mobile", "notebook", "laptop", "oc", "founders", "edition", "sxm", "sxm5", "grid"}


def _words(name: str) -> list[str]:
    text = re.sub(r"[- ]mig[- ].*|\b\d+ ?gb?\b", " ", name.lower())
    text = re.sub(r"(?<![a-z])(geforce|quadro|tesla)(?=[a-z\d])", r"\1 ", text)
    text = re.sub(r"(?<![a-z])(rtx|gtx|gts|gt|titan)(?=[a-z]?\d)", r"\1 ", text)
    text = re.sub(r"(?<=\d)(ti|super)\b", r" \1", text)
    text = re.sub(r"\b(mx) (?=\d)", r"\1", text)
    return [word for word in re.findall(r"[a-z\d]+", text) if word not in _BRANDS]


@functools.cache
def known_gpus() -> list[tuple[str, Numbers]]:
    found, capability = [], numbers("0")
    for line in (Path(__file__).parent / "data" / "gpus.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            capability = numbers(line[1:])
        elif line and not line.startswith("#"):
            found.append((line, capability))
    return found


def matches(name: str) -> list[tuple[str, Numbers]]:
    """The known GPUs that `name` fits best."""
    name = " ".join(name[:200].split())
    if name.endswith("..."):  # nvidia-smi cuts long names
        start = name[:-3].lower().removeprefix("nvidia ")
        return [gpu for gpu in known_gpus() if gpu[0].lower().startswith(start)]
    words = _words(name)
    if not words:
        return []
    model = next((word for word in words if re.search(r"\d", word)), None)
    # Splitting all the names costs more than the rest of `plan`, so only the likely ones are split.
    near = [(gpu, _words(gpu[0])) for gpu in known_gpus() if (model or words[-1]) in gpu[0].lower()]
    if exact := [gpu for gpu, known in near if known == words]:
        return exact
    if model is None:
        return [gpu for gpu, known in near if set(words) - _NOISE and set(words) - _NOISE <= set(known)]
    # "GTX 3060" is forgiven, since both words are NVIDIA's; "RX 580" is not a GTX 580.
    vocabulary = set(re.findall(r"[a-z\d]+", " ".join(known for known, _ in known_gpus()).lower())) | _NOISE
    if any(word not in vocabulary and not re.fullmatch(r"\d+[abcq]", word) for word in words):
        return []
    scored = [(len(set(words) & set(known)), gpu) for gpu, known in near if model in known]
    return [gpu for score, gpu in scored if score == max(scored)[0]]


def capability_of(name: str) -> Numbers | None:
    """None if the name is unknown or fits several capabilities."""
    found = {capability for _, capability in matches(name)}
    return found.pop() if len(found) == 1 else None


def _doubt(name: str) -> str:
    by_capability = {capability: known for known, capability in reversed(matches(name))}
    if not by_capability:
        return f"unknown GPU {name!r}"
    listed = [f"{show(capability)} ({known})" for capability, known in sorted(by_capability.items())]
    return f"{name!r} fits several compute capabilities: {', '.join(listed[:5])}{', ...' if len(listed) > 5 else ''}"


_ASK = "give the compute capability, as in --gpu 8.6; `envbuilder detect` on that machine shows it"


def unsettled(gpus: tuple[Gpu, ...]) -> tuple[Finding, ...]:
    names = dict.fromkeys(gpu.name for gpu in gpus if gpu.capability is None)
    return tuple(finding("gpu-unidentified", "warning", _doubt(name), _ASK) for name in names)


def parse_gpu(text: str, where: str = "") -> Gpu:
    """A name, a capability, or both as in "GeForce GT 730 (3.5)". Never a guess."""
    text = " ".join(text.split())
    if capability := parse_capability(text):
        return Gpu(f"compute capability {show(capability)}", capability)
    if (both := re.fullmatch(r"(.+) \((\S+)\)", text)) and (capability := parse_capability(both[2])):
        return Gpu(both[1], capability)
    if capability := capability_of(text):
        return Gpu(text, capability)
    hint = _ASK
    if not matches(text):
        import difflib

        spelled = {" ".join(_words(name)): name for name, _ in reversed(known_gpus())}
        close = [spelled[key] for key in difflib.get_close_matches(" ".join(_words(text[:200])), spelled, 3, 0.5)]
        hint = f"did you mean {' or '.join(map(repr, close))}? Or {_ASK}" if close else hint
    raise InputError(_doubt(text), where=where, hint=hint)


def spell(gpu: Gpu) -> str:
    """What `parse_gpu` reads back as the same GPU, whatever a later table says of the name."""
    number = show(gpu.capability or ())
    return number if gpu.name == f"compute capability {number}" else f"{gpu.name} ({number})"


def gpu_named(name: str, capability: str | None = None, memory_mib: float | None = None) -> Gpu:
    """Return the GPU that a program's output names. Its capability is the stated one, or else the name's."""
    name = name.strip()
    known = parse_capability(capability or "") or capability_of(name)
    return Gpu(name, known, round(memory_mib) if memory_mib else None)
