"""The catalogue's values."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from envbuilder.model.documents import Json
from envbuilder.model.specifiers import satisfies
from envbuilder.model.versions import Numbers, numbers, show


class GpuCode(NamedTuple):
    """The GPU code in a binary. Architectures are written "86" or "90a"."""

    sass: tuple[str, ...] = ()
    ptx: tuple[str, ...] = ()
    isa: Numbers = ()

    def __str__(self) -> str:
        ptx = f"; PTX {' '.join(self.ptx)} (ISA {show(self.isa)})" if self.ptx else ""
        return f"SASS {' '.join(self.sass) or 'none'}{ptx}"


class Build(NamedTuple):
    """One TensorFlow binary. A CPU-only one has no `code`."""

    package: str
    version: str
    source: str  # pypi or conda
    platform: str
    grade: str  # scanned, documented or reported
    origin: str  # the file and its hash, or the document
    patches: dict[str, list[str]]  # the Pythons of each release of this minor
    code: GpuCode | None = None
    embedded: GpuCode | None = None  # the separately built elementwise kernels
    cuda: Numbers = ()
    cudnn: Numbers = ()
    loads: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    glibc: Numbers = ()
    conda_build: str = ""

    @property
    def minor(self) -> Numbers:
        return numbers(self.version)[:2]

    @property
    def recipe(self) -> str:
        if self.source == "conda":
            return "conda"
        return "wheels" if self.cuda >= (12,) else "classic"

    @property
    def evidence(self) -> str:
        return f"{self.grade}: {self.origin}"

    def __str__(self) -> str:
        if self.source == "pypi":
            return f"TensorFlow {self.version}"
        number = self.conda_build.partition("_")[2]
        return f"conda-forge's TensorFlow {self.version}" + (f" build {number}" if number else "")


class Library(NamedTuple):
    """cuDNN, or cuBLAS, whose code also stands for the toolkit that it comes with."""

    kind: str  # cudnn or cublas
    package: str
    version: str
    source: str  # pypi, conda, or "" where no registry has it
    platform: str
    cuda: Numbers  # the CUDA it belongs to: (10, 1), or (11,) for any 11
    grade: str
    origin: str
    code: GpuCode
    unpacks_fast: bool = False
    glibc: Numbers = ()

    @property
    def evidence(self) -> str:
        return f"{self.grade}: {self.origin}"


@dataclass(eq=False)
class Catalog:
    date: str
    builds: list[Build]  # newest first
    libraries: list[Library]  # newest first
    knowledge: Json
    runs: dict[str, Json] = field(default_factory=dict)

    def file_versions(self, cuda: Numbers) -> dict[str, str]:
        """For each library, the version that this CUDA release puts in its file name."""
        table = self.knowledge["library_names"]
        row = table[max((key for key in table if (1,) <= numbers(key) <= max((*cuda, 0), (1, 0))), key=numbers)]
        return {name: show(cuda[:2]) if v == "=" else v for name, v in zip(table["libraries"], row, strict=True)}

    def side_pins(self, tensorflow: str, python: Numbers | None, source: str = "pypi") -> list[Json]:
        release = show(numbers(tensorflow))
        return [
            pin
            for pin in self.knowledge["pins"]
            if satisfies(release, pin["tensorflow"])
            and pin.get("source", source) == source
            and (not python or satisfies(show(python), pin.get("python", "")))
        ]
