"""Choose the releases that stand for their minors, in the matrix and on the compatibility page."""

from collections.abc import Hashable

from envbuilder.catalog.model import Catalog
from envbuilder.model.kinds import Framework
from envbuilder.selection.candidates import Release, matching_releases
from envbuilder.selection.constraints import Constraints


def last_patches(catalog: Catalog, framework: Framework, variant: str = "") -> list[Release]:
    """Return the last patch of each minor on Linux, for each major of CUDA and of cuDNN, with its default Python."""
    wanted = Constraints.only(framework, variant=variant)
    found: dict[Hashable, Release] = {}
    for release in matching_releases(catalog, wanted, "linux-64"):
        build = release.build
        found.setdefault((build.minor, build.variant, build.cuda[0], build.cudnn[0]), release)
    return list(found.values())
