"""What choosing and locking ask of a framework. Each has a module `support.py` that answers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from envbuilder.catalog.model import Build, Candidate, Catalog, GpuCode
from envbuilder.frameworks.case import Case, Rule
from envbuilder.frameworks.cuda_sets import CudaSet
from envbuilder.machine.model import Machine
from envbuilder.model.kinds import Platform
from envbuilder.model.stack import PartialStack


class Pin(NamedTuple):
    """One requirement of a stack."""

    spec: str
    why: str
    code: GpuCode | None = None  # the GPU code that it was chosen for


class Pins(NamedTuple):
    """What one framework adds to a recipe."""

    conda: Sequence[Pin] = ()
    pip: Sequence[Pin] = ()
    ties: Mapping[str, str] = {}  # the packages that come from a named index


class FrameworkSupport(Protocol):
    RULES: Sequence[Rule]  # findings of one severity come in this order, so causes stand before their consequences

    def case_of(self, machine: Machine, stack: PartialStack, catalog: Catalog, with_build: bool = True) -> Case:
        """Return the input of its rules, for a stack that has no other framework."""

    def builds_for(self, catalog: Catalog, platform: Platform, variant: str) -> list[Build]:
        """Return the builds to try on a platform, newest first. Where it has none, others that the rules refuse."""

    def cuda_sets(self, catalog: Catalog, build: Build, every: bool) -> list[CudaSet]:
        """Return the libraries that a build can have by itself, the best first."""

    def pins_of(self, build: Build, candidate: Candidate) -> Pins:
        """Return the requirements that give one of a candidate's builds. NVIDIA's wheels are pinned for all at once."""

    def ties_for_cpus(self, platform: Platform, releases: str) -> Mapping[str, str]:
        """Return the packages that must come from a named index, if these releases are to bring no CUDA."""

    def limit_on_windows(self, catalog: Catalog) -> str:
        """Say what it cannot do on native Windows; empty if WSL2 would give no more."""
