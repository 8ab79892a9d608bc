"""What to ask conda and pip for, to get a chosen stack, and the reason for each line."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from envbuilder.catalog.model import Candidate, Catalog
from envbuilder.cuda.gpu_code import has_code_for
from envbuilder.cuda.packages import WHEELS_OF_ONE_RELEASE
from envbuilder.frameworks.builds import asked_by_all, declared_bounds, needed_side_pins, package_bounds
from envbuilder.frameworks.cuda_sets import allowed_wheels
from envbuilder.frameworks.protocol import Pin
from envbuilder.frameworks.support import support_of
from envbuilder.model.specifiers import both, bound_of, overlap, pinned_series
from envbuilder.model.versions import numbers, show


class Recipe(NamedTuple):
    conda: list[Pin]
    pip: list[Pin]
    # What the frameworks and the side pins ask of Python packages, which conda must respect too.
    bounds: dict[str, str]
    ties: Mapping[str, str] = {}  # the packages that come from a named index, such as "pytorch/cu126"

    @property
    def pip_names(self) -> list[str]:
        return [bound_of(pin.spec).name for pin in self.pip]


def recipe_for(candidate: Candidate, catalog: Catalog, waived: Collection[str] = ()) -> Recipe:
    """Return the requirements that give exactly this candidate. The side pins in `waived` are left out."""
    stack = candidate.stack
    why_python = "each framework is built for it" if candidate.partners else f"{stack.title} is built for it"
    conda = [
        Pin(f"python={show(stack.python)}", why_python),
        Pin("pip", "so that `pip` here never means another environment's"),
    ]
    pip: list[Pin] = []
    ties: dict[str, str] = {}
    for build in candidate.builds:
        pins = support_of(build.framework).pins_of(build, candidate)
        conda += pins.conda
        pip += pins.pip
        ties |= pins.ties
    of_cuda = _cuda_wheels(candidate, catalog)
    narrowed = {bound_of(pin.spec).name for pin in of_cuda}
    pip = [pin for pin in pip if bound_of(pin.spec).name not in narrowed] + of_cuda

    bounds: dict[str, str] = {}
    for build in candidate.builds:
        version = stack.versions[build.framework]
        side_pins = needed_side_pins(catalog, build, version, stack.python)
        beside_build = conda if build.source == "conda" else pip
        beside_build += [Pin(pin.requirement, pin.reason) for pin in side_pins if pin.requirement not in waived]
        for name, specifier in package_bounds(catalog, build, version, stack.python, without=waived).items():
            bounds[name] = both(bounds.get(name), specifier)
    return Recipe(conda, _without_repeats(pip), bounds, ties)


def _without_repeats(pins: list[Pin]) -> list[Pin]:
    """Drop each pin that an earlier one repeats, and each bare name on which another pin has a bound."""
    bounded = {bound_of(pin.spec).name for pin in pins if bound_of(pin.spec).specifier}
    firsts: dict[str, Pin] = {}
    for pin in pins:
        firsts.setdefault(pin.spec, pin)
    return [pin for spec, pin in firsts.items() if spec not in bounded]


def _cuda_wheels(candidate: Candidate, catalog: Catalog) -> list[Pin]:
    """Return pins on NVIDIA's wheels. A CUDA extra leaves them open, and the newest may have dropped the GPU."""
    first = next((build for build in candidate.builds if build.recipe == "wheels"), None)
    if not first:
        return []
    toolkit, cudnn = candidate.toolkit, candidate.cudnn
    pins = []
    if not any(build.recipe == "own" for build in candidate.builds):
        why_cudnn = f"{has_code_for(cudnn.code)}; {first.title} was built with {show(first.cudnn[:2])}"
        newest = allowed_wheels(catalog, declared_bounds(first), first.platform, "cudnn")[0]
        if numbers(newest.code.sass[0]) > numbers(cudnn.code.sass[0]):
            why_cudnn += "; later ones drop older GPUs"
        pins.append(Pin(f"{cudnn.package}=={cudnn.version}", why_cudnn, cudnn.code))
        pins.append(Pin(f"{toolkit.package}=={toolkit.version}", has_code_for(toolkit.code), toolkit.code))

    same_release = f"=={show(toolkit.cuda)}.*"
    for name, specifier in asked_by_all(candidate.builds, candidate.overridden_pins).items():
        is_open = re.fullmatch(WHEELS_OF_ONE_RELEASE, name) and not pinned_series(specifier)
        if is_open and overlap(specifier, same_release):
            pins.append(Pin(name + same_release, "of the same CUDA release as cuBLAS"))
    return pins
