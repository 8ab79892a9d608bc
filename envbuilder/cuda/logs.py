"""Read the versions of CUDA and cuDNN out of a log or a post. What a program printed outranks what a person wrote."""

import contextlib
import re
from collections.abc import Callable, Iterable

from envbuilder.cuda.names import version_in_suffix
from envbuilder.model.errors import InputError
from envbuilder.model.versions import Numbers, numbers, parse_cuda, parse_cudnn

# What may stand between any name and its version, on one line or as an issue form's heading and answer: a few of
# these words, one of which is Chinese for "version", and then punctuation.
_FILLER = r"toolkit|version|release|ver\.?|\u7248\u672c|is|\([^)\n]{0,40}\)|__version__"
BEFORE_VERSION = rf"""(?:[ _]{{0,2}}(?:{_FILLER})){{0,3}}[\s:="'.v(-]{{0,8}}"""

# A library's file in squashed text, such as libcudart.so.11.0, cudart64_110.dll or msvcp140_1.dll.
LIBRARY_FILE = r"(?:lib[a-z_+]{1,30}?\.so(?:\.\d{1,2}){0,2}|[a-z][a-z_]{2,30}(?:64_\d{1,3}|\d{3}(?:_\d)?)?\.dll)"

# These give a version that is not the installed one.
MISLEADING_VERSIONS = (
    # The driver's ceiling, from `nvidia-smi -q`, nvidia-smi's banner, XLA's note and deviceQuery.
    r"(?:Driver|KMD) Version {0,60}: *[\d.]+(?: {2,60}|(?=\n)\s{1,2})CUDA (?:UMD )?Version {4,60}: *[\d.]+",
    r"NVIDIA-SMI[^\n]*",
    r"driver's\s+CUDA\s+version\s+is\s+[\d.]+",
    r"CUDA Driver Version[^\n]*",
    # What is wanted, from the advice in error messages.
    r"install CUDA [\d.]+",
    r"install cuDNN \d+",
)

# An issue form's "CUDA/cuDNN version: 11.2 / 8.1".
_BOTH_VERSIONS = (
    rf"(?i)CUDA ?/ ?cuDNN{BEFORE_VERSION}"
    r"(?P<cuda>\d{1,2}(?:\.\d{1,3}){0,2}) ?[/,&] ?v?(?P<cudnn>\d(?:\.\d{1,3}){0,3})"
)
_NOT_IN_A_PATH = r"(?<![/\\\w])"
_CUDA_IN_TEXT = (
    r"Cuda compilation tools, release (\d+\.\d)",  # nvcc --version
    rf"{_NOT_IN_A_PATH}cuda{BEFORE_VERSION}((?:[7-9]|1\d)(?:\.\d{{1,3}}){{0,2}})(?![\d/])",
    r"[/\\]cuda(?:-|\\v)(\d{1,2}\.\d)\b",  # a toolkit's folder
)
_CUDNN_IN_TEXT = rf"{_NOT_IN_A_PATH}cudnn{BEFORE_VERSION}([5-9](?:\.\d{{1,3}}){{0,3}})(?!\d)"
# deviceQuery's "CUDA Driver Version / Runtime Version 11.4 / 11.2", squashed.
_CUDA_IN_DEVICE_QUERY = r"runtimeversion\d{1,2}\.\d/(\d{1,2}\.\d)"
_RUNTIME_FILE = r"(?:libcudart\.so\.|cudart)([\d._]+?)(?:\.dll)?"
_FIRST_NAMED_BY_MAJOR = 11  # from here, the runtime's file name does not give the minor

# As programs print it: 90300, 8907 or 8.9.7.
CUDNN_NUMBER = r"(9\d{4}|[5-8]\d{3}|\d\.\d{1,2}\.\d)"


def first_version(text: str, parse: Callable[[str], Numbers], *patterns: str) -> Numbers:
    """Return the first version that a pattern's group finds and `parse` accepts. Earlier patterns come first."""
    for pattern in patterns:
        for found in re.finditer(pattern, text, re.IGNORECASE | re.ASCII):
            with contextlib.suppress(InputError):
                return parse(found[1])
    return ()


def with_versions_apart(text: str) -> str:
    """Return a text that gives CUDA and cuDNN as a pair with a new first line, which gives each after its name."""
    both = re.search(_BOTH_VERSIONS, text)
    return f"CUDA {both['cuda']} cuDNN {both['cudnn']}\n{text}" if both else text


def cuda_in_text(text: str, flat: str) -> Numbers:
    """Return the CUDA that a text names. `flat` is the squashed text, with its misleading versions still in it."""
    return first_version(text, parse_cuda, *_CUDA_IN_TEXT) or first_version(flat, parse_cuda, _CUDA_IN_DEVICE_QUERY)


def cudnn_in_text(text: str) -> Numbers:
    """Return the cuDNN that a text names."""
    return first_version(text, parse_cudnn, _CUDNN_IN_TEXT)


def cuda_as_loaded(stated: Numbers, opened_files: Iterable[str]) -> Numbers:
    """Return the CUDA whose runtime is among the files that a program opened; failing that, the `stated` one."""
    cuda = stated
    for name in opened_files:
        runtime = re.fullmatch(_RUNTIME_FILE, name)
        loaded = numbers(version_in_suffix(runtime[1])) if runtime else ()
        if not loaded:
            continue
        major = loaded[0]
        if major < _FIRST_NAMED_BY_MAJOR:
            cuda = loaded
        elif cuda[:1] != (major,):
            cuda = (major,)
    return cuda
