"""What a stack asks of other packages beyond what they declare, and where the user's own pins outrank that."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from envbuilder.catalog.model import Catalog, Pairing
from envbuilder.frameworks.names import has_its_version
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import DEFAULT_FRAMEWORK, Platform, Source
from envbuilder.model.specifiers import Bound, bounds_on, overlap
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import show


class Limit(NamedTuple):
    """The versions of a package that work in a stack. It installs nothing."""

    name: str
    specifier: str | None  # None if no version works
    reason: str
    is_binding: bool = False  # the user's own pin cannot outrank it
    is_for_cuda: bool = False  # it picks the build for the stack's CUDA, and never moves the stack

    def admits(self, specifier: str) -> bool:
        """Return whether it leaves any version that meets `specifier`."""
        return self.specifier is not None and overlap(self.specifier, specifier)


def side_limits(stack: PartialStack, catalog: Catalog) -> list[Limit]:
    """Return the side pins of a stack's releases, as limits."""
    source: Source = "conda" if stack.source == "conda" else "pypi"
    side_pins = [
        pin
        for framework, version in stack.versions.items()
        for pin in catalog.of(framework).side_pins_of(version, stack.python, source)
    ]
    return [Limit(pin.bound.name, pin.bound.specifier, pin.reason, is_binding=pin.is_fatal) for pin in side_pins]


def paired_limits(stack: PartialStack, catalog: Catalog, names: Collection[str] | None = None) -> list[Limit]:
    """Return the limits on packages that go with a release or a CUDA; with `names`, only on those."""
    return [_limit_of(each) for each in _pairings_about(stack, catalog, names) if each.versions != ""]


def _pairings_about(stack: PartialStack, catalog: Catalog, names: Collection[str] | None) -> Iterator[Pairing]:
    """Yield those of each framework in the stack. The default one's that are only about CUDA hold for any stack."""
    for framework in dict.fromkeys([DEFAULT_FRAMEWORK, *stack.versions]):
        alone = stack.only(framework)
        of_names = [each for each in catalog.of(framework).pairings if names is None or each.package in names]
        for pairing in of_names:
            is_relevant = alone.version or pairing.cuda or pairing.cudnn
            if is_relevant and pairing.is_about(alone):
                yield pairing


def _limit_of(pairing: Pairing) -> Limit:
    is_for_cuda = bool(pairing.cuda or pairing.cudnn)
    is_binding = pairing.versions is None and not is_for_cuda
    return Limit(pairing.package, pairing.versions, pairing.reason, is_binding, is_for_cuda)


def pairings_with_needs(names: Collection[str], stack: PartialStack, catalog: Catalog) -> list[Pairing]:
    """Return the pairings by which some of these packages need others beside them."""
    return [each for each in _pairings_about(stack, catalog, names) if each.needs]


def crossed_limits(packages: Sequence[Bound], stack: PartialStack, platform: Platform, catalog: Catalog) -> list[Limit]:
    """Return each limit of a stack that leaves none of the versions that the user asks for."""
    asked = bounds_on(packages, platform, stack.python)
    if all(map(has_its_version, asked)):  # a stack has no limits on the frameworks themselves
        return []
    limits = [*side_limits(stack, catalog), *paired_limits(stack, catalog, asked)]
    return [limit for limit in limits if limit.name in asked and not limit.admits(asked[limit.name])]


def warnings_about(crossed: Iterable[Limit], stack: PartialStack) -> Iterator[Finding]:
    """Warn of each limit that gives way to the project."""
    for limit in crossed:
        wanted = f"{limit.name}{limit.specifier}"
        if limit.is_for_cuda:
            message = f"{limit.name} will not run on this stack's CUDA {show(stack.cuda)}: {limit.reason}"
            fix = f"ask for '{wanted}'" if limit.specifier else f"replace {limit.name} with a build for this CUDA"
            yield finding("package-for-other-cuda", "warning", message, fix)
        else:
            message = f"the project's {limit.name} is kept, though {stack.title} needs {wanted}: {limit.reason}"
            yield finding("pin-overridden", "warning", message, f"if that matters here, allow '{wanted}'")
