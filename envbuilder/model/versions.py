"""Versions of CUDA, cuDNN, Python, drivers and GPUs, parsed once into values that compare."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from envbuilder.model.errors import InputError

Numbers = tuple[int, ...]

# A driver as Windows's Device Manager shows it: 461.72 is 27.21.14.6172.
DEVICE_MANAGER_VERSION = r"\d{1,2}\.\d{1,2}\.1\d\.\d{1,4}"

_TYPED_VERSION = r"v?(?P<numbers>\d{1,2}(\.\d{1,3}){0,3})(\.[x*])?"  # 11.2, v11.2 or 11.x
_LAST_CUDA_WITHOUT_SERIES = 10  # from CUDA 11, a bare major stands for all its minors
# In each of these, the groups are the version's parts.
_CUDNN_SHORT_FORMS = (
    r"([5-8])(\d)(\d\d)",  # cudnnGetVersion's 8907
    r"(9|1\d)(\d\d)(\d\d)",  # and its 92600, from cuDNN 9
    r"([5-8])\.(0)(\d)",  # 8.05 for 8.0.5
)
_CAPABILITY_FORMS = (
    r"(?:sm|compute|cc)[_ ]?(\d{1,2})\.?(\d)[af]?",  # sm_86
    r"(\d{1,2})\.(\d)[af]?",  # 8.6
)
_GLIBC_MINOR_OF_OLD_TAGS = {"manylinux1_": 5, "manylinux2010_": 12, "manylinux2014_": 17}


@functools.lru_cache(maxsize=4096)
def numbers(text: str) -> Numbers:
    """Return the leading dotted numbers: "2.15.0.post1" gives (2, 15, 0)."""
    found = re.match(r"\d{1,9}(\.\d{1,9})*", text, re.ASCII)
    if not found:
        return ()
    return tuple(map(int, found.group().split(".")))


def age_of(release: Numbers) -> tuple[int, ...]:
    """Return a key by which newer releases sort first."""
    return tuple(-part for part in release)


def show(version: Numbers) -> str:
    """Return a version as dotted text."""
    return ".".join(map(str, version))


def without_variant(version: str) -> str:
    """Return a version without the mark of its build: 2.7.1 for 2.7.1+cu126."""
    return version.partition("+")[0]


def variant_of(version: str) -> str:
    """Return the mark of a version's build: cu126 for 2.7.1+cu126. It is empty for PyPI's."""
    return version.partition("+")[2]


def is_cpu_build(version: str) -> bool:
    """Return whether a version of PyTorch or JAX is marked as having no GPU code, as 2.7.1+cpu is."""
    return "+cpu" in version


def as_cpu_build(version: str) -> str:
    """Return a version with that mark. An unknown one stays unknown."""
    return version and f"{without_variant(version)}+cpu"


def at_least(version: Numbers, floor: Numbers) -> bool:
    """Return whether `version` reaches `floor`.

    Parts that were left out are given the benefit of the doubt: driver 525 is at least 525.60.13.
    """
    return version >= floor[: len(version)]


def parse_version(text: str, what: str, example: str, where: str = "") -> Numbers:
    """Parse a version that a user typed. `what` and `example` go into the error."""
    found = re.fullmatch(_TYPED_VERSION, text.strip(), re.ASCII | re.IGNORECASE)
    if not found:
        raise InputError(f"{text!r} is not a {what} version", where=where, hint=f"write it like {example}")
    return numbers(found["numbers"])


def parse_cuda(text: str, where: str = "") -> Numbers:
    """Parse a CUDA version. "10" is 10.0, while "11" stays any 11."""
    version = parse_version(text, "CUDA", "11.2", where)
    if len(version) == 1 and version[0] <= _LAST_CUDA_WITHOUT_SERIES:
        return (*version, 0)
    return version


def parse_cudnn(text: str, where: str = "") -> Numbers:
    """Parse a cuDNN version, also as cudnnGetVersion's number (8907, 92600) or as "8.05" for 8.0.5."""
    text = text.strip()
    return _parts_in_any_form(text, _CUDNN_SHORT_FORMS) or parse_version(text, "cuDNN", "8.1.0", where)


def parse_capability(text: str) -> Numbers | None:
    """Parse a compute capability such as "8.6", "sm_86", "compute_120" or "12.0a". Return None for anything else."""
    capability = _parts_in_any_form(text.strip(), _CAPABILITY_FORMS)
    if not capability or capability < (1, 0):
        return None
    return capability


def _parts_in_any_form(text: str, forms: tuple[str, ...]) -> Numbers | None:
    """Return the groups, as numbers, of the first pattern that matches all of `text`."""
    for form in forms:
        if found := re.fullmatch(form, text, re.ASCII | re.IGNORECASE):
            return tuple(map(int, found.groups()))
    return None


class Driver(NamedTuple):
    """An NVIDIA driver's version."""

    parts: Numbers
    text: str  # keeps the leading zeros of "550.54.04"

    @classmethod
    def parse(cls, text: str, where: str = "") -> Driver:
        """Parse a driver as nvidia-smi or Device Manager shows it, or a branch such as R470."""
        text = text.strip().lstrip("rRvV")
        if is_device_manager_version(text):
            text = _from_device_manager(text)
        if not re.fullmatch(r"[1-9]\d\d(\.\d{1,3}){0,2}", text, re.ASCII):
            hint = "write the driver like 550.54.14 or 461.72, as nvidia-smi shows it"
            if re.fullmatch(r"\d{1,2}(\.\d)?", text):
                hint = f"that looks like a CUDA version; {hint}"
            raise InputError(f"{text!r} is not a driver version", where=where, hint=hint)
        return cls(numbers(text), text)

    @classmethod
    def of_branch(cls, branch: int) -> Driver:
        """Return the driver that stands for a whole branch, such as 470."""
        return cls((branch,), str(branch))

    def __str__(self) -> str:
        return self.text


def is_device_manager_version(text: str) -> bool:
    """Return whether `text` is a driver as Windows shows it, such as 27.21.14.6172."""
    return re.fullmatch(DEVICE_MANAGER_VERSION, text.strip(), re.ASCII) is not None


def _from_device_manager(text: str) -> str:
    """Return NVIDIA's own number, which is the last five digits: 461.72 for 27.21.14.6172."""
    _, _, third, fourth = text.split(".")
    digits = third[-1] + fourth.zfill(4)
    return f"{digits[:3]}.{digits[3:]}"


def glibc_floor(text: str) -> str | None:
    """Return the oldest glibc that the wheel tags or conda requirements in `text` accept."""
    minors = [minor for tag, minor in _GLIBC_MINOR_OF_OLD_TAGS.items() if tag in text]
    minors += map(int, re.findall(r"(?:manylinux_2_|__glibc >=2\.)(\d{1,3})", text))
    return f"2.{min(minors)}" if minors else None


def first_driver_among(texts: Iterable[str | None]) -> Driver | None:
    """Parse the first of the texts that is a driver's version."""
    for text in filter(None, texts):
        with contextlib.suppress(InputError):
            return Driver.parse(text)
    return None
