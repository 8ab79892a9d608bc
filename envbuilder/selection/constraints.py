"""What the user asks of a stack."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from envbuilder.frameworks.names import framework_of
from envbuilder.model.errors import InputError
from envbuilder.model.kinds import CPU_VARIANT, DEFAULT_FRAMEWORK, FRAMEWORKS, Framework, Platform, Source
from envbuilder.model.requirements import UserRequirement
from envbuilder.model.specifiers import Bound, both, overlap
from envbuilder.model.versions import Numbers, parse_version, show
from envbuilder.selection.framework_lines import (
    cuda_major_in,
    framework_lines,
    may_hold_on,
    supplied_frameworks,
    wish_in,
)
from envbuilder.selection.wishes import Wish, parse_framework, parse_wish

_SOURCE_SPELLINGS: dict[str, Source] = {"pypi": "pypi", "pip": "pypi", "conda": "conda", "conda-forge": "conda"}


class Constraints(NamedTuple):
    """An empty field leaves the choice to envbuilder."""

    releases: str = ""  # a specifier for TensorFlow
    python: Numbers | None = None
    source: Source | None = None
    packages: tuple[Bound, ...] = ()  # the user's own packages
    pythons: str = ""  # a specifier, where a range of Pythons will do
    as_of: str = ""  # the day after which no release counts
    torch: Wish = Wish()
    jax: Wish = Wish()
    frameworks: tuple[Framework, ...] = ()  # those that are named outright
    framework_lines: tuple[UserRequirement, ...] = ()  # the packages on PyPI that are a part of some framework
    supplied: frozenset[Framework] = frozenset()  # those that the project takes from conda or from an address
    cuda_major: int | None = None  # the only one that the packages' dependencies can have

    @classmethod
    def parse(
        cls,
        releases: str | None = None,
        python: str | None = None,
        source: str | None = None,
        *,
        torch: str | None = None,
        jax: str | None = None,
        frameworks: Sequence[str] = (),
    ) -> Constraints:
        """Return the constraints that the user typed."""
        of_python = cls() if python is None else parse_python_or_range(python)
        return of_python._replace(
            releases="" if releases is None else parse_wish("tensorflow", releases).releases,
            source=None if source is None else parse_source(source),
            torch=Wish() if torch is None else parse_wish("torch", torch),
            jax=Wish() if jax is None else parse_wish("jax", jax),
            frameworks=in_order(map(parse_framework, frameworks)),
        )

    @classmethod
    def only(cls, framework: Framework, releases: str = "", variant: str = "") -> Constraints:
        """Return the constraints for one framework by itself."""
        return cls(frameworks=(framework,)).with_wish(framework, Wish(releases, variant))

    @property
    def wishes(self) -> dict[Framework, Wish]:
        """What is asked of each framework by its own option or key."""
        return {"tensorflow": Wish(self.releases), "torch": self.torch, "jax": self.jax}

    @property
    def named(self) -> tuple[Framework, ...]:
        """The frameworks that are named outright or by a version. It is empty where the default is meant."""
        by_version = [name for name, wish in self.wishes.items() if wish != Wish() and wish.variant != CPU_VARIANT]
        return in_order([*self.frameworks, *by_version])

    def frameworks_on(self, platform: Platform) -> tuple[Framework, ...]:
        """Return the frameworks of the stack: those that are named or among the packages, and are for the GPU."""
        named = self.named or (DEFAULT_FRAMEWORK,)
        if not (self.framework_lines or self.supplied) and CPU_VARIANT not in (self.torch.variant, self.jax.variant):
            return named
        brought = [framework_of(line.name) for line in self.framework_lines if may_hold_on(line, platform)]
        every = in_order({*named, *filter(None, brought)} - self.supplied)
        return tuple(name for name in every if self.wish_for(name, platform).variant != CPU_VARIANT) or named[:1]

    def kept_on_cpu(self, platform: Platform) -> list[Framework]:
        """Return the frameworks that are to be installed beside the stack, without GPU code."""
        for_cpus = [name for name in FRAMEWORKS if self.wish_for(name, platform).variant == CPU_VARIANT]
        return [name for name in for_cpus if name not in (*self.frameworks_on(platform), *self.supplied)]

    def wish_for(self, framework: Framework, platform: Platform) -> Wish:
        """Return all that is asked of a framework, by its own option and among the packages."""
        own = self.wishes[framework]
        if not self.framework_lines:
            return own
        of_packages = wish_in(self.framework_lines, framework, platform)
        return Wish(both(own.releases, of_packages.releases), own.variant or of_packages.variant)

    def allows_cuda(self, cuda: Numbers) -> bool:
        return (self.cuda_major or cuda_major_in(self.framework_lines)) in (None, *cuda[:1])

    def with_packages(self, pip: Sequence[UserRequirement], conda: Sequence[UserRequirement]) -> Constraints:
        """Return them with these as the user's own packages."""
        packages = tuple(requirement.bound for requirement in (*pip, *conda) if requirement.name)
        supplied = frozenset(supplied_frameworks(pip, conda))
        return self._replace(packages=packages, framework_lines=framework_lines(pip), supplied=supplied)

    def with_frameworks_named(self) -> Constraints:
        """Return them so that a change of versions changes no framework."""
        return self._replace(frameworks=self.named or (DEFAULT_FRAMEWORK,))

    def with_wish(self, framework: Framework, wish: Wish) -> Constraints:
        """Return them with this in place of a framework's own option."""
        return self.with_frameworks_named()._with_wishes(self.wishes | {framework: wish})

    def _with_wishes(self, wishes: Mapping[Framework, Wish]) -> Constraints:
        return self._replace(releases=wishes["tensorflow"].releases, torch=wishes["torch"], jax=wishes["jax"])

    def with_releases(self, framework: Framework, releases: str) -> Constraints:
        """Return them with this specifier in place of a framework's own. Its variant stays."""
        return self.with_wish(framework, self.wishes[framework]._replace(releases=releases))

    def narrowed(self, framework: Framework, releases: str) -> Constraints:
        """Return them with a framework's releases held to this specifier too."""
        return self.with_releases(framework, both(self.wishes[framework].releases, releases))

    def for_only(self, frameworks: Sequence[Framework], platform: Platform) -> Constraints:
        """Return them as they would be if the stack had no other frameworks than these."""
        wishes = {name: self.wish_for(name, platform) if name in frameworks else Wish() for name in FRAMEWORKS}
        cuda_major = self.cuda_major or cuda_major_in(self.framework_lines)
        alone = self._replace(frameworks=in_order(frameworks), framework_lines=(), cuda_major=cuda_major)
        return alone._with_wishes(wishes)

    def allows_python(self, python: Numbers) -> bool:
        """Return whether some patch of a minor version of Python will do."""
        if self.python and self.python[:2] != python[:2]:
            return False
        return not self.pythons or overlap(self.pythons, f"=={show(python[:2])}.*")

    def over(self, base: Constraints) -> Constraints:
        """Return these constraints, with those of `base` wherever these say nothing."""
        replaced = {(bound.name, bound.marker) for bound in self.packages}
        kept = tuple(bound for bound in base.packages if (bound.name, bound.marker) not in replaced)
        of_python = self if self.python or self.pythons else base
        # Frameworks that are named outright replace the others, and so do away with their versions.
        dropped = set(base.named) - set(self.named) if self.frameworks else set()
        inherited = {name: Wish() if name in dropped else wish for name, wish in base.wishes.items()}
        replaced_lines = {line.identity for line in self.framework_lines}
        kept_lines = tuple(line for line in base.framework_lines if line.identity not in replaced_lines)
        merged = Constraints(
            python=of_python.python,
            pythons=of_python.pythons,
            as_of=self.as_of or base.as_of,
            source=self.source or base.source,
            packages=kept + self.packages,
            frameworks=self.frameworks or base.frameworks,
            framework_lines=kept_lines + self.framework_lines,
            supplied=self.supplied | base.supplied,
        )
        return merged._with_wishes(
            {name: wish if wish != Wish() else inherited[name] for name, wish in self.wishes.items()}
        )


def in_order(frameworks: Iterable[Framework]) -> tuple[Framework, ...]:
    """Return each of some frameworks once, in the order that a stack has them."""
    present = set(frameworks)
    return tuple(name for name in FRAMEWORKS if name in present)


def parse_python(text: str, where: str = "") -> Numbers:
    version = parse_version(text, "Python", "3.11", where)
    if len(version) not in (2, 3):
        raise InputError(f"{text!r} is not a Python version", where=where, hint="write it like 3.11")
    return version


def parse_python_or_range(text: str, where: str = "") -> Constraints:
    """Return the constraint for one Python, such as 3.11, or for a range, such as >=3.9,<3.12."""
    if not text.strip().startswith(tuple("<>=!~")):
        return Constraints(python=parse_python(text, where))

    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return Constraints(pythons=str(SpecifierSet(text)))
    except InvalidSpecifier:
        hint = "write it like 3.11 or '>=3.9,<3.12'"
        raise InputError(f"{text!r} is not a range of Python versions", where=where, hint=hint) from None


def parse_source(text: str, where: str = "") -> Source:
    if text.lower() not in _SOURCE_SPELLINGS:
        raise InputError(f"unknown source {text!r}", where=where, hint="choose pypi or conda")
    return _SOURCE_SPELLINGS[text.lower()]
