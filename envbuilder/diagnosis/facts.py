"""The stack that a text reveals. What a program printed counts for more than what a person wrote."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable

from packaging.version import InvalidVersion, Version

from envbuilder.cuda.names import version_in_suffix
from envbuilder.frameworks.tensorflow.identify import identify
from envbuilder.model.errors import InputError
from envbuilder.model.specifiers import normalise
from envbuilder.model.stack import BuildSource, ListedPackage, PartialStack
from envbuilder.model.versions import Numbers, numbers, parse_cuda, parse_cudnn
from envbuilder.system.pasted import Pasted

_NAMES = (
    r"tensorflow(?:[-_](?:gpu|cpu|intel|base|macos))?|tf[-_]nightly(?:[-_]\w+)?|(?:tf[-_])?keras|numpy|protobuf|h5py|ml[-_]dtypes"
    r"|python|cudatoolkit|cuda-version|cudnn|nvidia[-_](?:cudnn|cuda[-_]runtime)(?:[-_]cu\d+)?"
)
_RELEASE = r"[012]\.\d{1,2}(?:\.\d{1,2})?(?:[-._]?(?:rc|dev|post|a|b)\d{1,8})?"
# What may stand between a name and its version, on one line or as an issue form's heading and answer.
_FILLER = r"toolkit|version|release|ver\.?|\u7248\u672c|is|\([^)\n]{0,40}\)|__version__"
_GAP = rf"""(?:[ _]{{0,2}}(?:{_FILLER})){{0,3}}[\s:="'.v(-]{{0,8}}"""
_OPENED = r"successfullyopened(?:dynamic|cuda)library"
LIBRARY = r"(?:lib[a-z_+]{1,30}?\.so(?:\.\d{1,2}){0,2}|[a-z][a-z_]{2,30}(?:64_\d{1,3}|\d{3}(?:_\d)?)?\.dll)"


def packages_in(pasted: Pasted) -> list[ListedPackage]:
    """From `pip list`, `pip freeze`, `conda list` and pip's own report."""
    found: list[ListedPackage] = []
    row = rf"(?im)^[ \t-]{{0,8}}({_NAMES})(?:\[[\w-]+\])?(?:[ \t]{{2,80}}|==?|[ \t])(\d[\w.+]*)"
    row += r"(?:(?:[ \t]{2,80}|=)(\w+)(?:[ \t]+([\w-]+))?)?[ \t]*$"
    for name, version, build, channel in re.findall(row, pasted.text):
        is_conda = build and "pypi" not in (build + channel) and build != "pip"
        found.append(ListedPackage("conda" if is_conda else "pip", name, version.rstrip("."), build))
    for report in re.findall(r"Successfully\s+installed((?:\s+[\w.-]+-(?:\n)?\d[\w.]*){1,300})", pasted.text):
        pairs = (word.rpartition("-") for word in report.replace("-\n", "-").split())
        found += [
            ListedPackage("pip", name, version)
            for name, _, version in pairs
            if re.fullmatch(_NAMES, name, re.IGNORECASE)
        ]
    # A person's "tf 1.12.0 and tf-gpu 1.12.0" names two packages.
    for suffix, version in re.findall(rf"(?ia)\b(?:tf|tensorflow)[-_ ](gpu|cpu)\b{_GAP}({_RELEASE})", pasted.text):
        if not any(normalise(name) == f"tensorflow-{suffix.lower()}" for _, name, _, _ in found):
            found.append(ListedPackage(None, f"tensorflow-{suffix.lower()}", version))
            if re.search(rf"""(?ia)\b(?:tf|tensorflow)[ ="']{{1,3}}{re.escape(version)}""", pasted.text):
                found.append(ListedPackage(None, "tensorflow", version))
    return found


def opened_libraries(pasted: Pasted) -> set[str]:
    return set(re.findall(f"{_OPENED}({LIBRARY})", pasted.flat))


def _first(text: str, parse: Callable[[str], Numbers], *patterns: str) -> Numbers:
    for pattern in patterns:
        for found in re.finditer(pattern, text, re.IGNORECASE | re.ASCII):
            with contextlib.suppress(InputError):
                return parse(found[1])
    return ()


def _tensorflow(text: str) -> str:
    patterns = (
        rf"\b(?:tensorflow|tf)[ ._]{{0,3}}(?:version|\u7248\u672c)_{{0,2}}{_GAP}(?:tf ?)?({_RELEASE})",
        rf"\b(?:tensorflow|tf)(?:\[and-cuda\])?{_GAP}({_RELEASE})(?!\.?\d| was the last| and later|\+)",
    )
    for found in (found for pattern in patterns for found in re.finditer(pattern, text, re.IGNORECASE | re.ASCII)):
        with contextlib.suppress(InvalidVersion):
            return str(Version(found[1]))
    return ""


def read_stack(pasted: Pasted) -> PartialStack:
    listed = identify(packages_in(pasted))
    # nvidia-smi's banner and XLA's note give the driver's ceiling; advice in error messages gives what is wanted.
    noise = (
        r"(?i)(?:Driver|KMD) Version {0,60}: *[\d.]+(?: {2,60}|(?=\n)\s{1,2})CUDA (?:UMD )?Version {4,60}: *[\d.]+"
        r"|NVIDIA-SMI[^\n]*|driver's\s+CUDA\s+version\s+is\s+[\d.]+|CUDA Driver Version[^\n]*"
        r"|install CUDA [\d.]+|install cuDNN \d+|TensorFlow >= ?[\d.]+|removed in TensorFlow [\d.]+"
    )
    text = re.sub(noise, " ", pasted.text)
    pair = re.search(
        rf"(?i)CUDA ?/ ?cuDNN{_GAP}(\d{{1,2}}(?:\.\d{{1,3}}){{0,2}}) ?[/,&] ?v?(\d(?:\.\d{{1,3}}){{0,3}})", text
    )
    text = f"CUDA {pair[1]} cuDNN {pair[2]}\n{text}" if pair else text
    cuda = listed.cuda or _first(
        text,
        parse_cuda,
        r"Cuda compilation tools, release (\d+\.\d)",
        rf"(?<![/\\\w])cuda{_GAP}((?:[7-9]|1\d)(?:\.\d{{1,3}}){{0,2}})(?![\d/])",
        r"[/\\]cuda(?:-|\\v)(\d{1,2}\.\d)\b",
    )
    cuda = cuda or _first(pasted.flat, parse_cuda, r"runtimeversion\d{1,2}\.\d/(\d{1,2}\.\d)")
    for name in opened_libraries(pasted):
        if found := re.fullmatch(r"(?:libcudart\.so\.|cudart)([\d._]+?)(?:\.dll)?", name):
            loaded = numbers(version_in_suffix(found[1]))
            # From 11 the file's name gives only the major.
            cuda = (
                cuda if cuda and loaded[0] >= 11 and cuda[0] == loaded[0] else loaded[:1] if loaded[0] >= 11 else loaded
            )
    number = r"(9\d{4}|[5-8]\d{3}|\d\.\d{1,2}\.\d)"
    cudnn = _first(pasted.flat, parse_cudnn, rf"loadedcudnnversion{number}", rf"loadedruntimecudnnlibrary:{number}")
    cudnn = (
        cudnn
        or listed.cudnn
        or _first(text, parse_cudnn, rf"(?<![/\\\w])cudnn{_GAP}([5-9](?:\.\d{{1,3}}){{0,3}})(?!\d)")
    )
    python = listed.python or _first(text, numbers, rf"\bpython{_GAP}([23]\.\d{{1,2}})(?!\d)")
    origin = re.search(
        r"(?i)(?:installed from|source|installed with)[^:\n]{0,30}: *(source|conda|anaconda)\b"
        r"|(built|compiled) from source\b|(conda)'s",
        text,
    )
    told: BuildSource | None = None
    if origin:
        told = "conda" if "conda" in origin[0].lower().rpartition(":")[2] else "custom"
    version = listed.tensorflow or _tensorflow(text)
    # A bare "tensorflow 1.15" in a sentence need not mean the CPU package of that name.
    is_list = len(listed.packages) > 3 or "Successfully installed" in text or listed.package != "tensorflow"
    return listed._replace(
        tensorflow=version,
        python=python,
        cuda=cuda[:2],
        cudnn=cudnn,
        source=told or listed.source,
        package=listed.package if is_list else "",
    )
