"""A stack: the versions of the frameworks, Python, CUDA and cuDNN that must agree."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from envbuilder.model.channels import Channel
from envbuilder.model.kinds import DEFAULT_FRAMEWORK, FRAMEWORKS, TITLES, Framework, Manager, Source
from envbuilder.model.versions import Numbers, numbers, show

# Who compiled a build that was found somewhere. No table describes a "custom" one.
BuildSource = Literal[Source, "custom"]
# The versions as JSON gives them, by the names tensorflow, python, cuda and cudnn; and torch and jax if present.
Pins = dict[str, str | None]

_OTHER_TITLES = {"python": "Python", "cuda": "CUDA", "cudnn": "cuDNN"}


class Stack(NamedTuple):
    """A stack that envbuilder has chosen. One for a CPU target has no CUDA and no cuDNN.

    A framework that is not in it has an empty version.
    """

    tensorflow: str
    python: Numbers
    cuda: Numbers
    cudnn: Numbers
    source: Source
    torch: str = ""
    jax: str = ""

    @classmethod
    def of(
        cls, versions: Mapping[Framework, str], python: Numbers, cuda: Numbers, cudnn: Numbers, source: Source = "pypi"
    ) -> Stack:
        """Return the stack with these frameworks."""
        tensorflow, torch, jax = (versions.get(framework, "") for framework in FRAMEWORKS)
        return cls(tensorflow, python, cuda, cudnn, source, torch, jax)

    @property
    def versions(self) -> dict[Framework, str]:
        """The version of each framework that it has."""
        return _versions_in(self)

    @property
    def lead(self) -> Framework:
        """Its first framework, for which the others are chosen."""
        return next(iter(self.versions))

    @property
    def version(self) -> str:
        """The version of its lead."""
        return self.tensorflow or self.torch or self.jax

    @property
    def release(self) -> Numbers:
        """The version of its lead, as numbers that compare."""
        return numbers(self.version)

    @property
    def title(self) -> str:
        """The frameworks and their versions, for a message."""
        return self.as_partial().title

    @property
    def is_cpu_only(self) -> bool:
        return not self.cuda

    def as_partial(self) -> PartialStack:
        """Return the stack as the rules take it, in an environment that envbuilder activates."""
        parts = self.tensorflow, self.python, self.cuda, self.cudnn, self.source
        return PartialStack(*parts, is_activated=True, is_cpu_only=self.is_cpu_only, torch=self.torch, jax=self.jax)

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
    torch: str = ""  # with its variant, where it is from PyTorch's index: 2.14.1+cu126
    jax: str = ""  # it ends in +cpu where it is known to have no plugin for CUDA

    @classmethod
    def of(cls, framework: Framework, version: str) -> PartialStack:
        """Return the stack of which only one framework's version is known."""
        return cls().with_versions({framework: version})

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
            torch=pins.get("torch") or "",
            jax=pins.get("jax") or "",
        )

    @property
    def versions(self) -> dict[Framework, str]:
        """The version of each framework that it names."""
        return _versions_in(self)

    @property
    def lead(self) -> Framework:
        """Its first framework; the default one if it names none."""
        return next(iter(self.versions), DEFAULT_FRAMEWORK)

    @property
    def version(self) -> str:
        """The version of its lead."""
        return self.tensorflow or self.torch or self.jax

    @property
    def release(self) -> Numbers:
        """The version of its lead, as numbers that compare."""
        return numbers(self.version)

    @property
    def title(self) -> str:
        """The frameworks and their versions, for a message."""
        titles = [f"{TITLES[framework]} {version}" for framework, version in self.versions.items()]
        return " with ".join(filter(None, [*titles[:1], " and ".join(titles[1:])])) or TITLES[DEFAULT_FRAMEWORK]

    def with_versions(self, versions: Mapping[Framework, str]) -> PartialStack:
        """Return it with these frameworks in place of its own."""
        tensorflow, torch, jax = (versions.get(framework, "") for framework in FRAMEWORKS)
        return self._replace(tensorflow=tensorflow, torch=torch, jax=jax)

    def as_packaged_in(self, package: ListedPackage) -> PartialStack:
        """Return it with the source, channel and build string of the package that holds its framework."""
        if package.manager == "conda":
            return self._replace(source="conda", channel=package.channel, conda_build=package.build)
        return self._replace(source="pypi" if package.manager else None)

    def only(self, framework: Framework) -> PartialStack:
        """Return it without its other frameworks."""
        versions = self.versions
        if not versions.keys() - {framework}:
            return self
        return self.with_versions({framework: versions.get(framework, "")})

    @property
    def has_gpu_parts(self) -> bool:
        """Whether it names anything that a GPU could fail to run."""
        return bool(self.version or self.cuda or self.cudnn)

    @property
    def is_from_conda_forge(self) -> bool:
        """Whether its framework is known to be one of conda-forge's builds."""
        return self.source == "conda" and self.channel in (None, "conda-forge")

    def as_whole(self) -> Stack | None:
        """Return it as a whole stack, or None if any part is unknown."""
        if self.source is None or self.source == "custom":
            return None
        if not (self.version and self.python and self.cuda and self.cudnn):
            return None
        return Stack.of(self.versions, self.python, self.cuda, self.cudnn, self.source)

    def overridden_by(self, other: PartialStack) -> PartialStack:
        """Return this stack with every part that `other` knows taken from there."""
        return self._replace(**{name: value for name, value in other._asdict().items() if value})

    def pins(self) -> Pins:
        """Return the versions as JSON gives them; None for one that is unknown."""
        return {
            "tensorflow": None,
            **{str(framework): version for framework, version in self.versions.items()},
            "python": show(self.python) or None,
            "cuda": show(self.cuda) or None,
            "cudnn": show(self.cudnn) or None,
        }

    def __str__(self) -> str:
        pins = self.pins()
        parts = [f"{TITLES[framework]} {version}" for framework, version in self.versions.items()]
        parts += [f"{title} {pins[name]}" for name, title in _OTHER_TITLES.items() if pins[name]]
        known = ", ".join(parts)
        if self.is_cpu_only:
            return f"{known}, CPU only"
        if self.source != "conda":
            return known
        return f"{known} (conda-forge's build)" if self.is_from_conda_forge else f"{known} (a conda build)"


def _versions_in(stack: Stack | PartialStack) -> dict[Framework, str]:
    every = zip(FRAMEWORKS, (stack.tensorflow, stack.torch, stack.jax), strict=True)
    return {framework: version for framework, version in every if version}


class ListedPackage(NamedTuple):
    """A package as a lock, an environment or the output of `pip list` names it."""

    manager: Manager | None  # None where a person's words name it
    name: str
    version: str
    build: str = ""  # conda's build string
    channel: Channel = "unknown"  # of a conda package
