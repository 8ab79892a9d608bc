"""The stack that a list of packages amounts to."""

from __future__ import annotations

import re
from collections.abc import Sequence

from envbuilder.model.specifiers import normalise
from envbuilder.model.versions import Numbers, numbers
from envbuilder.selection.release_rules import CPU_PACKAGES
from envbuilder.selection.stack import Stack

Listed = tuple[str, str, str, str]  # conda or pip, name, version, conda's build string

GPU_CAPABLE = ("tensorflow-gpu", "tf-nightly-gpu", "tensorflow", "tf-nightly", "tensorflow-base")


def identify(packages: Sequence[Listed]) -> Stack:
    by_name = {normalise(name): (manager, version, build) for manager, name, version, build in packages}

    def version_of(*patterns: str) -> Numbers | None:
        found = (by_name[name][1] for pattern in patterns for name in by_name if re.fullmatch(pattern, name))
        return numbers(next(found, "")) or None

    name = next((name for name in (*GPU_CAPABLE, *CPU_PACKAGES) if name in by_name), None)
    manager, version, build = by_name[name] if name else ("", "", "")
    if manager == "conda":
        # conda's packages all have the same names, and the build string tells them apart.
        name = "tensorflow-cpu" if re.match(r"cpu|mkl|eigen", build) else None
    cuda = version_of(r"nvidia-cuda-runtime(-cu\d+)?", "cudatoolkit", "cuda-version", r"cuda(-cudart|-toolkit)?")
    return Stack(
        tensorflow=version or None,
        python=(version_of("python") or ())[:2] or None,
        cuda=cuda and cuda[:2],
        cudnn=version_of(r"nvidia-cudnn(-cu\d+)?", "(lib)?cudnn"),
        source={"conda": "conda", "pip": "pypi"}.get(manager),
        package=name,
        packages=tuple((key, value[1]) for key, value in by_name.items() if value[1]),
    )
