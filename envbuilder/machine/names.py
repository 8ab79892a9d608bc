"""From a GPU's name, as people type it, to its compute capability."""

import functools
import re
from collections.abc import Iterable
from pathlib import Path

from envbuilder.machine.model import ENOUGH_MULTIPROCESSORS, NAMELESS, Gpu
from envbuilder.model.errors import InputError
from envbuilder.model.findings import Finding, finding
from envbuilder.model.versions import Numbers, numbers, parse_capability, show

# A name and its capability. A name that NVIDIA gave to several chips is listed once for each.
KnownGpu = tuple[str, Numbers]

# Words that tell no two GPUs apart. The first kind is dropped from every name; the second is only tolerated.
_BRANDS = {"nvidia", "nv", "geforce", "tesla", "tm", "r", "corporation"}
_NOISE = {"gpu", "graphics", "card", "mobile", "notebook", "laptop", "oc", "founders", "edition", "sxm", "sxm5", "grid"}
_WORD = r"[a-z\d]+"
_VIRTUAL_GPU_PROFILE = r"\d+[abcq]"  # the 4Q of "GRID T4-4Q"
# The end of a virtual GPU's name: "A10-24Q", "A100D-1-10C", or "Blackwell DC-1-24Q MIG 1g.24gb".
# In Kubernetes' labels, spaces and hyphens cannot be told apart.
_VIRTUAL_GPU = rf"(?i).*([a-z\d]-|\d[a-z]* ){_VIRTUAL_GPU_PROFILE}( MIG .*)?"
# A virtual GPU's name has letters for its board's memory and form, as in V100DX, and may count MIG slices.
_VIRTUAL_BOARD = r"(?i)(?P<model>\b[vahb]\d{3})(dx|xm|[dlsx])?([- ]\d)?(?=[- ]\d)"
# What may follow a GPU's name, as in "Quadro K620 with 3 multiprocessors" or "8.6 without VMM".
_TRAIT = r"(?i)(?P<rest>.+) with(?:(?P<lacks>out)? (?P<vmm>VMM)| (?P<multiprocessors>[1-9][0-9]{0,3}) multiprocessors?)"
_CUT_OFF = "..."  # how nvidia-smi ends a name that is too long for its table

_LONGEST_NAME = 200
_CAPABILITIES_SHOWN = 5
_NAMES_SUGGESTED = 3
_LEAST_LIKENESS = 0.5  # of a suggested name, on difflib's scale from 0 to 1
_GIVE_CAPABILITY = "give the compute capability, as in --gpu 8.6; `envbuilder detect` on that machine shows it"


@functools.cache
def known_gpus() -> list[KnownGpu]:
    """Return the GPUs of data/gpus.txt, where the names stand under headings such as [8.6]."""
    found = []
    capability: Numbers = (0,)
    for line in (Path(__file__).parent / "data" / "gpus.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            capability = numbers(line.removeprefix("["))
        elif line and not line.startswith("#"):
            found.append((line, capability))
    return found


def _words(name: str) -> list[str]:
    """Return the telling words of a name, however it was spaced: "GeForce GTX1050Ti 4GB" gives gtx, 1050, ti."""
    text = re.sub(r"[- ]mig[- ].*|\b\d+ ?gb?\b", " ", name.lower())  # a MIG profile, or an amount of memory
    text = re.sub(r"(?<![a-z])(geforce|quadro|tesla)(?=[a-z\d])", r"\1 ", text)
    text = re.sub(r"(?<![a-z])(rtx|gtx|gts|gt|titan)(?=[a-z]?\d)", r"\1 ", text)
    text = re.sub(r"(?<=\d)(ti|super)\b", r" \1", text)
    text = re.sub(r"\b(mx) (?=\d)", r"\1", text)  # NVIDIA writes MX150 as one word
    return [word for word in re.findall(_WORD, text) if word not in _BRANDS]


def matches(name: str) -> list[KnownGpu]:
    """Return the known GPUs that `name` fits best."""
    name = " ".join(name[:_LONGEST_NAME].split())
    if name.endswith(_CUT_OFF):
        start = name.removesuffix(_CUT_OFF).lower().removeprefix("nvidia ")
        return [(known, capability) for known, capability in known_gpus() if known.lower().startswith(start)]

    if vmm_implied_by(name) is False:
        name = re.sub(_VIRTUAL_BOARD, r"\g<model>", name)
    words = _words(name)
    if not words:
        return []
    model = next((word for word in words if re.search(r"\d", word)), None)  # such as 3060 or a100
    likely = _known_gpus_with(model or words[-1])
    if exact := [gpu for gpu, known_words in likely if known_words == words]:
        return exact

    if model is None:
        telling = set(words) - _NOISE
        return [gpu for gpu, known_words in likely if telling and telling.issubset(known_words)]
    if not _are_nvidias(words):  # "GTX 3060" is forgiven, but "RX 580" is not a GTX 580
        return []
    scored = [(gpu, len(set(words) & set(known_words))) for gpu, known_words in likely if model in known_words]
    best = max((score for _, score in scored), default=0)
    return [gpu for gpu, score in scored if score == best]


def _known_gpus_with(part: str) -> list[tuple[KnownGpu, list[str]]]:
    """Return the known GPUs whose names hold `part`, each with its words.

    Splitting all the names into words would cost more than the rest of `plan`.
    """
    return [((name, capability), _words(name)) for name, capability in known_gpus() if part in name.lower()]


def _are_nvidias(words: list[str]) -> bool:
    """Return whether each of the words could be part of the name of an NVIDIA GPU."""
    all_names = " ".join(name for name, _ in known_gpus()).lower()
    vocabulary = set(re.findall(_WORD, all_names)) | _NOISE
    return all(word in vocabulary or re.fullmatch(_VIRTUAL_GPU_PROFILE, word) for word in words)


def capability_of(name: str) -> Numbers | None:
    """Return the compute capability of a GPU's name; None if the name is unknown or fits several."""
    found = {capability for _, capability in matches(name)}
    return found.pop() if len(found) == 1 else None


def vmm_implied_by(name: str) -> bool | None:
    """Return False for the name of a virtual GPU, which lacks VMM unless its host turns that on; else None."""
    return False if re.fullmatch(_VIRTUAL_GPU, name[:_LONGEST_NAME]) else None


def gpu_named(name: str, capability: str | None = None, memory_mib: float | None = None) -> Gpu:
    """Return the GPU that a program's output names. Its capability is the stated one, or else the name's."""
    name = name.strip()
    known = parse_capability(capability or "") or capability_of(name)
    return Gpu(name, known, round(memory_mib) if memory_mib else None, has_vmm=vmm_implied_by(name))


def parse_gpu(text: str, where: str = "") -> Gpu:
    """Parse a GPU as `spell` writes it, or with only its name or its capability."""
    text = " ".join(text.split())
    trait = re.fullmatch(_TRAIT, text) if len(text) < 2 * _LONGEST_NAME else None
    if not trait:
        gpu = _identify(text, where)
        return gpu._replace(has_vmm=vmm_implied_by(gpu.name))
    gpu = parse_gpu(trait["rest"], where)
    if trait["vmm"]:
        return gpu._replace(has_vmm=not trait["lacks"])
    return gpu._replace(multiprocessors=int(trait["multiprocessors"]))


def _identify(text: str, where: str) -> Gpu:
    """Parse a name, a capability, or both as in "GeForce GT 730 (3.5)". A doubtful name is refused, never guessed."""
    if capability := parse_capability(text):
        return Gpu(f"{NAMELESS} {show(capability)}", capability)
    both = re.fullmatch(r"(?P<name>.+) \((?P<capability>\S+)\)", text)
    if both and (capability := parse_capability(both["capability"])):
        return Gpu(both["name"], capability)
    if capability := capability_of(text):
        return Gpu(text, capability)

    hint = f"{_GIVE_CAPABILITY}. For a machine without a GPU, give --gpu none"
    if not matches(text) and (similar := _names_like(text)):
        hint = f"did you mean {' or '.join(map(repr, similar))}? Or {_GIVE_CAPABILITY}"
    raise InputError(_why_unidentified(text), where=where, hint=hint)


def spell(gpu: Gpu) -> str:
    """Return the text that `parse_gpu` reads back as the same GPU, whatever a later table says of the name.

    It has only those traits that can change the choice of a stack.
    """
    number = show(gpu.capability or ())
    words = [number if gpu.name == f"{NAMELESS} {number}" else f"{gpu.name} ({number})"]
    lacks_vmm, seems_to_lack_vmm = gpu.has_vmm is False, vmm_implied_by(gpu.name) is False
    if gpu.has_vmm is not None and lacks_vmm != seems_to_lack_vmm:
        words.append("without VMM" if lacks_vmm else "with VMM")
    if gpu.multiprocessors and gpu.multiprocessors < ENOUGH_MULTIPROCESSORS:
        words.append(f"with {gpu.multiprocessors} multiprocessors")
    return " ".join(words)


def has_traits(spelt: str) -> bool:
    """Return whether a GPU's text says more than its name and its capability."""
    return re.fullmatch(_TRAIT, spelt) is not None


def warn_of_unidentified(gpus: Iterable[Gpu]) -> tuple[Finding, ...]:
    """Return a warning for each name among the GPUs whose capability is unknown."""
    names = dict.fromkeys(gpu.name for gpu in gpus if gpu.capability is None)
    return tuple(finding("gpu-unidentified", "warning", _why_unidentified(name), _GIVE_CAPABILITY) for name in names)


def _why_unidentified(name: str) -> str:
    """Return the message for a name that gives no capability: it fits no known GPU, or several."""
    examples: dict[Numbers, str] = {}
    for known, capability in matches(name):
        examples.setdefault(capability, known)
    if not examples:
        return f"unknown GPU {name!r}"
    listed = [f"{show(capability)} ({known})" for capability, known in sorted(examples.items())]
    if len(listed) > _CAPABILITIES_SHOWN:
        listed = [*listed[:_CAPABILITIES_SHOWN], "..."]
    return f"{name!r} fits several compute capabilities: {', '.join(listed)}"


def _names_like(name: str) -> list[str]:
    """Return the known names that `name` may be a misspelling of."""
    import difflib

    by_words: dict[str, str] = {}
    for known, _ in known_gpus():
        by_words.setdefault(" ".join(_words(known)), known)
    typed = " ".join(_words(name[:_LONGEST_NAME]))
    return [by_words[words] for words in difflib.get_close_matches(typed, by_words, _NAMES_SUGGESTED, _LEAST_LIKENESS)]
