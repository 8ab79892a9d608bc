"""Known messages, from data/signatures.toml, and finding them in a text."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from envbuilder.frameworks.tensorflow.catalog import TENSORFLOW_DATA
from envbuilder.model.codes import Cause
from envbuilder.model.findings import Finding, Severity
from envbuilder.system.pasted import Pasted, squash
from envbuilder.system.textio import package_toml

MEMORY_FIX = """\
close other programs and notebook kernels that hold the GPU (nvidia-smi lists them), and use a smaller batch
take memory only as needed, as `envbuilder run` does: set TF_FORCE_GPU_ALLOW_GROWTH=true
or set a hard limit, before anything else uses the GPU. TensorFlow 2:
    gpu = tf.config.list_physical_devices("GPU")[0]
    tf.config.set_logical_device_configuration(gpu, [tf.config.LogicalDeviceConfiguration(memory_limit=2048)])
TensorFlow 1:
    options = tf.GPUOptions(per_process_gpu_memory_fraction=0.7, allow_growth=True)
    session = tf.Session(config=tf.ConfigProto(gpu_options=options))"""


class Signature(NamedTuple):
    """The data file's head explains the fields."""

    code: str
    cause: Cause
    phrases: Sequence[str]
    message: str
    fix: str = "none needed"
    weight: int = 0
    explained_by: Sequence[str] = ()
    also: Sequence[str] = ()
    unless: Sequence[str] = ()
    on_gpu: bool = False
    soft: bool = False
    settle: str = ""

    @property
    def is_harmless(self) -> bool:
        return self.cause == "harmless-warning"

    def finding(self, severity: Severity, evidence: Sequence[str]) -> Finding:
        fix = self.fix + (f"\nwhat would settle it: {self.settle}" if self.settle else "")
        return Finding(self.code, self.cause, severity, self.message, fix, tuple(evidence))


@functools.cache
def signatures() -> list[Signature]:
    rows = package_toml(TENSORFLOW_DATA / "signatures.toml")["signature"]
    return [Signature(**(row | {"fix": MEMORY_FIX} if row.get("fix") == "@memory" else row)) for row in rows]


def pieces(phrase: str) -> list[str]:
    return [squash(piece) for piece in phrase.split("...")]


def spans(phrases: Sequence[str], flat: str) -> list[tuple[int, int]]:
    """Where each phrase first stands in a squashed text."""
    patterns = (".{0,200}?".join(map(re.escape, pieces(phrase))) for phrase in phrases if pieces(phrase)[0] in flat)
    return sorted(found.span() for pattern in patterns if (found := re.search(pattern, flat)))


def find(pasted: Pasted) -> list[tuple[Signature, list[str]]]:
    """Each signature in the text, with up to three of the lines that show it."""
    found = []
    for signature in signatures():
        if (places := spans(signature.phrases, pasted.flat)) and not spans(signature.unless, pasted.flat):
            found.append((signature, list(dict.fromkeys(pasted.quote(*place) for place in places))[:3]))
    return found
