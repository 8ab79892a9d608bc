"""A stack, or as much of one as is known, and the catalogue entries that speak for it."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from envbuilder.catalog.model import Build, Catalog, Library
from envbuilder.model.specifiers import bounds_on, declared_by, satisfies
from envbuilder.model.versions import Numbers, numbers, show


class Stack(NamedTuple):
    tensorflow: str | None = None
    python: Numbers | None = None
    cuda: Numbers | None = None
    cudnn: Numbers | None = None
    source: str | None = None  # pypi, conda, or custom for a build that no table describes
    package: str | None = None  # where the name says more than the version, as tensorflow-cpu does
    packages: tuple[tuple[str, str], ...] = ()  # other packages' versions, where known
    activated: bool = False  # run through envbuilder's activation, which mends some defects

    def pins(self) -> dict[str, str | None]:
        versions = {"python": self.python, "cuda": self.cuda, "cudnn": self.cudnn}
        return {"tensorflow": self.tensorflow, **{name: show(v) if v else None for name, v in versions.items()}}

    @classmethod
    def from_pins(cls, pins: dict[str, Any], source: str | None) -> Stack:
        python, cuda, cudnn = (numbers(pins[name] or "") or None for name in ("python", "cuda", "cudnn"))
        return cls(pins["tensorflow"], python, cuda, cudnn, source, activated=True)

    def __str__(self) -> str:
        labels = {"tensorflow": "TensorFlow", "python": "Python", "cuda": "CUDA", "cudnn": "cuDNN"}
        known = ", ".join(f"{labels[name]} {value}" for name, value in self.pins().items() if value)
        return known + (" (conda-forge's build)" if self.source == "conda" else "")

    @property
    def key(self) -> str:
        """Its name in the record of stacks that were installed and run."""
        return " ".join([self.source or "", *(value or "" for value in self.pins().values())])


def find_build(catalog: Catalog, stack: Stack, platform: str) -> Build | None:
    """The entry for the stack's minor. A conda build that we do not know is judged as the PyPI one."""
    if not stack.tensorflow or stack.source == "custom":
        return None
    return _find_build(catalog, stack.tensorflow, stack.source, stack.cuda, platform)


@functools.lru_cache(maxsize=4096)
def _find_build(
    catalog: Catalog, version: str, source: str | None, cuda: Numbers | None, platform: str
) -> Build | None:
    same = [b for b in catalog.builds if b.minor == numbers(version)[:2] and b.platform == platform]
    same.sort(key=lambda build: version not in build.patches)
    conda = [build for build in same if source == build.source == "conda"]
    fitting = [build for build in conda if not cuda or (build.cuda[:1] == cuda[:1] and build.cuda <= (*cuda, 99))]
    return next(iter(fitting or [build for build in same if build.source == "pypi"]), None)


def made_for(library: Library, cuda: Numbers) -> bool:
    return library.cuda[: len(cuda)] == cuda[: len(library.cuda)]


@functools.lru_cache(maxsize=4096)
def find_cudnn(catalog: Catalog, version: Numbers, cuda: Numbers | None) -> Library | None:
    """The closest build of the same minor: architectures change only between minors."""
    same = [x for x in catalog.libraries if x.kind == "cudnn" and numbers(x.version)[:2] == version[:2]]
    return min(
        same,
        key=lambda x: (bool(cuda) and not made_for(x, cuda or ()), numbers(x.version) != version, x.grade != "scanned"),
        default=None,
    )


@functools.lru_cache(maxsize=256)
def find_cublas(catalog: Catalog, cuda: Numbers) -> Library | None:
    """That of this CUDA release, else of the nearest earlier one in the major."""
    earlier = [x for x in catalog.libraries if x.kind == "cublas" and cuda[:1] <= x.cuda <= (*cuda[:2], 99)]
    return max(earlier, key=lambda library: (library.cuda, library.grade == "scanned"), default=None)


def accepts_cudnn(build: Build, version: Numbers) -> bool:
    """TensorFlow's own test: the same major and no earlier minor; before 1.8, the same minor."""
    if len(version) == 1 or len(build.cudnn) == 1:
        return version[:1] == build.cudnn[:1]
    if build.minor < (1, 8):
        return version[:2] == build.cudnn[:2]
    return version[0] == build.cudnn[0] and version[1] >= build.cudnn[1]


def declared(build: Build, python: Numbers | None = None) -> dict[str, str]:
    """What a wheel, with its CUDA extra, asks of each dependency on its own system and on `python`."""
    return _declared(build.requires, build.platform, python)


@functools.lru_cache(maxsize=1024)
def _declared(requires: tuple[str, ...], platform: str, python: Numbers | None) -> dict[str, str]:
    return bounds_on(declared_by(requires), platform, python, extra="and-cuda")


def allowed_wheels(catalog: Catalog, build: Build, kind: str) -> list[Library]:
    """NVIDIA's wheels that `tensorflow[and-cuda]` can resolve to, newest first."""
    asked = declared(build)
    return [
        x for x in catalog.libraries if x.kind == kind and x.package in asked and satisfies(x.version, asked[x.package])
    ]


def own_bounds(build: Build, stack: Stack) -> dict[str, str]:
    """What the release itself asks of other packages, where that very wheel was scanned."""
    return declared(build, stack.python) if build.source == "pypi" and build.version == stack.tensorflow else {}
