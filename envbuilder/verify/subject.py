"""What the probe is to prove in an environment, and the runs that this takes."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from envbuilder.cuda.names import ALL_LIBRARIES, library_files
from envbuilder.cuda.packages import cudnn_among, toolkit_library_in
from envbuilder.environment import cuda_links
from envbuilder.environment.generation import Generation
from envbuilder.frameworks.probing.steps import Request
from envbuilder.frameworks.tensorflow import verification
from envbuilder.model.kinds import Framework, system_of_platform
from envbuilder.model.versions import show
from envbuilder.verify.slots import Slot

# The frameworks of one process, in the order in which it imports them.
Run = tuple[Framework, ...]


class Subject(NamedTuple):
    """An environment's frameworks, and what is known of it beforehand."""

    frameworks: tuple[Framework, ...]
    is_locked: bool = False  # envbuilder built it
    is_cpu_only: bool = False  # by choice
    files: Mapping[str, str] = {}  # of the CUDA libraries on the way to a convolution
    versions: Mapping[str, str] = {}  # of those libraries in the lock
    needs_xla: bool = False  # so that TensorFlow's failure to compile is more than a warning

    @classmethod
    def of(cls, generation: Generation) -> Subject:
        """Return the subject for one of our builds."""
        stack = generation.stack
        return cls(
            frameworks=tuple(stack.versions),
            is_locked=True,
            is_cpu_only=stack.is_cpu_only,
            files=library_files(stack.cuda, stack.cudnn, system_of_platform(generation.record.platform)),
            versions=_locked_versions(generation),
            needs_xla=verification.must_pass_optional_step(stack, cuda_links.has_ptxas(generation.prefix)),
        )

    @property
    def runs_alone(self) -> list[Run]:
        return [(framework,) for framework in self.frameworks]

    @property
    def runs_together(self) -> list[Run]:
        """The two orders, between which each pair of frameworks is imported both ways round."""
        return [self.frameworks, self.frameworks[::-1]] if len(self.frameworks) > 1 else []

    @property
    def runs(self) -> list[Run]:
        return [*self.runs_alone, *self.runs_together]

    def request(self, run: Run, slot: Slot | None, slots: Sequence[Slot]) -> str:
        """Return the probe's argument for a run on one of `slots`, or on the CPU.

        Any of their capabilities will do, since nvidia-smi alone does not tell the order in which CUDA lists GPUs.
        """
        request = Request(
            frameworks=run,
            gpu=slot.gpu.name if slot else None,
            capabilities=[each.gpu.capability or () for each in slots],
            is_cpu_only=self.is_cpu_only,
            is_locked=self.is_locked,
            stems=ALL_LIBRARIES,
            files=dict(self.files),
            versions=dict(self.versions),
        )
        return json.dumps(request._asdict())


def _locked_versions(generation: Generation) -> dict[str, str]:
    """Return each CUDA library's version, where a package of that library alone tells it."""
    packages = {package.name: package.version for package in generation.lock.packages}
    versions = {"cudnn": show(cudnn_among(packages))}
    for name, version in packages.items():
        if library := toolkit_library_in(name):
            versions.setdefault(library, version)
    return versions
