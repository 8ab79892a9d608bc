"""A stack: the versions of TensorFlow, Python, CUDA and cuDNN that must agree."""

from __future__ import annotations

from typing import Literal, NamedTuple

from envbuilder.model.channels import Channel
from envbuilder.model.kinds import Manager, Source
from envbuilder.model.versions import Numbers, numbers, show

# Who compiled a build that was found somewhere. No table describes a "custom" one.
BuildSource = Literal[Source, "custom"]
# The versions as JSON gives them, by the names tensorflow, python, cuda and cudnn.
Pins = dict[str, str | None]

_TITLES = {"tensorflow": "TensorFlow", "python": "Python", "cuda": "CUDA", "cudnn": "cuDNN"}


class Stack(NamedTuple):
    """A stack that envbuilder has chosen. Every version is known; one for a CPU target has no CUDA and no cuDNN."""

    tensorflow: str
    python: Numbers
    cuda: Numbers
    cudnn: Numbers
    source: Source

    @property
    def release(self) -> Numbers:
        """The framework's version, as numbers that compare."""
        return numbers(self.tensorflow)

    @property
    def title(self) -> str:
        """The framework and its version, for a message."""
        return self.as_partial().title

    @property
    def is_cpu_only(self) -> bool:
        return not self.cuda

    def as_partial(self) -> PartialStack:
        """Return the stack as the rules take it, in an environment that envbuilder activates."""
        parts = self.tensorflow, self.python, self.cuda, self.cudnn, self.source
        return PartialStack(*parts, is_activated=True, is_cpu_only=self.is_cpu_only)

    def pins(self) -> Pins:
        """Return the versions as JSON gives them."""
        return self.as_partial().pins()

    def __str__(self) -> str:
        return str(self.as_partial())


class PartialStack(NamedTuple):
    """What a log, a file, an environment or a command line says of a stack. An unknown version is empty."""

    tensorflow: str = ""
    python: Numbers = ()
    cuda: Numbers = ()
    cudnn: Numbers = ()
    source: BuildSource | None = None
    package: str = ""  # where the package's name says more than its version, as a CPU-only one's does
    packages: tuple[tuple[str, str], ...] = ()  # other packages' names and versions
    is_activated: bool = False  # run through envbuilder's activation, which mends some defects
    # Of a conda build that was found somewhere. Where there is no channel, conda-forge's build is meant.
    channel: Channel | None = None
    conda_build: str = ""
    is_cpu_only: bool = False  # by choice: it was locked for a CPU target

    @classmethod
    def from_pins(cls, pins: Pins, source: BuildSource | None, is_cpu_only: bool = False) -> PartialStack:
        """Return the stack that a lock or a build's record has stored."""
        return cls(
            tensorflow=pins["tensorflow"] or "",
            python=numbers(pins["python"] or ""),
            cuda=numbers(pins["cuda"] or ""),
            cudnn=numbers(pins["cudnn"] or ""),
            source=source,
            is_activated=True,
            is_cpu_only=is_cpu_only,
        )

    @property
    def release(self) -> Numbers:
        """The framework's version, as numbers that compare."""
        return numbers(self.tensorflow)

    @property
    def title(self) -> str:
        """The framework and its version, for a message."""
        return f"{_TITLES['tensorflow']} {self.tensorflow}"

    @property
    def has_gpu_parts(self) -> bool:
        """Whether it names anything that a GPU could fail to run."""
        return bool(self.tensorflow or self.cuda or self.cudnn)

    @property
    def is_from_conda_forge(self) -> bool:
        """Whether its framework is known to be one of conda-forge's builds."""
        return self.source == "conda" and self.channel in (None, "conda-forge")

    def as_whole(self) -> Stack | None:
        """Return it as a whole stack, or None if any part is unknown."""
        if self.source is None or self.source == "custom":
            return None
        if not (self.tensorflow and self.python and self.cuda and self.cudnn):
            return None
        return Stack(self.tensorflow, self.python, self.cuda, self.cudnn, self.source)

    def overridden_by(self, other: PartialStack) -> PartialStack:
        """Return this stack with every part that `other` knows taken from there."""
        return self._replace(**{name: value for name, value in other._asdict().items() if value})

    def pins(self) -> Pins:
        """Return the versions as JSON gives them; None for one that is unknown."""
        return {
            "tensorflow": self.tensorflow or None,
            "python": show(self.python) or None,
            "cuda": show(self.cuda) or None,
            "cudnn": show(self.cudnn) or None,
        }

    def __str__(self) -> str:
        known = ", ".join(f"{_TITLES[name]} {version}" for name, version in self.pins().items() if version)
        if self.is_cpu_only:
            return f"{known}, CPU only"
        if self.source != "conda":
            return known
        return f"{known} (conda-forge's build)" if self.is_from_conda_forge else f"{known} (a conda build)"


class ListedPackage(NamedTuple):
    """A package as a lock, an environment or the output of `pip list` names it."""

    manager: Manager | None  # None where a person's words name it
    name: str
    version: str
    build: str = ""  # conda's build string
    channel: Channel = "unknown"  # of a conda package
