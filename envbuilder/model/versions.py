"""Versions of CUDA, cuDNN, Python, drivers and GPUs, parsed once into values that compare."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from envbuilder.model.errors import InputError

Numbers = tuple[int, ...]


@functools.lru_cache(maxsize=4096)
def numbers(text: str) -> Numbers:
    """The leading dotted numbers: "2.15.0.post1" gives (2, 15, 0)."""
    found = re.match(r"\d{1,9}(\.\d{1,9})*", text, re.ASCII)
    return tuple(map(int, found[0].split("."))) if found else ()


def show(version: Numbers) -> str:
    return ".".join(map(str, version))


def at_least(version: Numbers, floor: Numbers) -> bool:
    """Parts that were left out are given the benefit of the doubt: driver 525 is at least 525.60.13."""
    return version >= floor[: len(version)]


def parse_version(text: str, what: str, example: str, where: str = "") -> Numbers:
    found = re.fullmatch(r"v?(\d{1,2}(\.\d{1,3}){0,3})(\.[x*])?", text.strip(), re.ASCII | re.IGNORECASE)
    if not found:
        raise InputError(f"{text!r} is not a {what} version", where=where, hint=f"write it like {example}")
    return numbers(found[1])


def parse_cuda(text: str, where: str = "") -> Numbers:
    version = parse_version(text, "CUDA", "11.2", where)
    return (*version, 0) if len(version) == 1 and version[0] <= 10 else version


def parse_cudnn(text: str, where: str = "") -> Numbers:
    """Also takes cudnnGetVersion's number (8907, 92600), and "8.05" for 8.0.5."""
    text = text.strip()
    if found := re.fullmatch(r"([5-8])(\d)(\d\d)|(9|1\d)(\d\d)(\d\d)|([5-8])\.(0)(\d)", text, re.ASCII):
        return tuple(int(part) for part in found.groups() if part is not None)
    return parse_version(text, "cuDNN", "8.1.0", where)


def parse_capability(text: str) -> Numbers | None:
    """From "8.6", "sm_86", "compute_120" or "12.0a"; None for anything else."""
    pattern = r"(?:(?:sm|compute|cc)[_ ]?(\d{1,2})\.?(\d)|(\d{1,2})\.(\d))[af]?"
    found = re.fullmatch(pattern, text.strip(), re.ASCII | re.IGNORECASE)
    capability = tuple(int(part) for part in found.groups() if part is not None) if found else None
    return capability if capability and capability[0] else None


class Driver(NamedTuple):
    """`text` keeps the leading zeros of "550.54.04"."""

    parts: Numbers
    text: str

    @classmethod
    def parse(cls, text: str, where: str = "") -> Driver:
        text = text.strip().lstrip("rRvV")
        if is_device_manager_version(text):
            third, fourth = text.split(".")[2:]
            digits = third[-1] + fourth.zfill(4)
            text = f"{digits[:3]}.{digits[3:]}"
        if not re.fullmatch(r"[1-9]\d\d(\.\d{1,3}){0,2}", text, re.ASCII):
            is_cuda = re.fullmatch(r"\d{1,2}(\.\d)?", text)
            hint = "that looks like a CUDA version; " if is_cuda else ""
            hint += "write the driver like 550.54.14 or 461.72, as nvidia-smi shows it"
            raise InputError(f"{text!r} is not a driver version", where=where, hint=hint)
        return cls(numbers(text), text)

    @classmethod
    def of_branch(cls, branch: int) -> Driver:
        """Return the driver that stands for a whole branch, such as 470."""
        return cls((branch,), str(branch))

    def __str__(self) -> str:
        return self.text


def is_device_manager_version(text: str) -> bool:
    """Windows shows driver 461.72 as 27.21.14.6172."""
    return re.fullmatch(r"\d{1,2}\.\d{1,2}\.1\d\.\d{1,4}", text.strip(), re.ASCII) is not None


def glibc_floor(text: str) -> str | None:
    """The oldest glibc that the wheel tags or conda requirements in `text` accept."""
    legacy = {"manylinux1_": 5, "manylinux2010_": 12, "manylinux2014_": 17}
    minors = [minor for tag, minor in legacy.items() if tag in text]
    minors += map(int, re.findall(r"(?:manylinux_2_|__glibc >=2\.)(\d{1,3})", text))
    return f"2.{min(minors)}" if minors else None
