"""The requirements of a group of a plan: its stack's, and those that follow from the project's packages."""

from envbuilder.catalog.model import Catalog
from envbuilder.cuda.compiler import compiler_pins
from envbuilder.frameworks.names import REQUIREMENTS_FOR_CPUS, has_its_version
from envbuilder.frameworks.protocol import Pin
from envbuilder.frameworks.recipe import Recipe, recipe_for
from envbuilder.frameworks.support import support_of
from envbuilder.model.kinds import TITLES
from envbuilder.model.specifiers import both, bounds_on
from envbuilder.selection.companions import Limit, paired_limits, pairings_with_needs
from envbuilder.selection.plans import Group

NO_VERSION = "<0"


def recipe_of(group: Group, catalog: Catalog) -> Recipe:
    """Return what to ask conda and pip for, besides the user's own lines."""
    recipe = recipe_for(group.candidate, catalog, waived={f"{limit.name}{limit.specifier}" for limit in group.waived})
    recipe = _with_builds_for_cpus(recipe, group)
    named = bounds_on(group.wanted.packages, group.platform, group.stack.python)
    if all(map(has_its_version, named)) and not group.brought:
        return recipe

    present = {*named, *group.brought}
    limits = [limit for limit in limits_of(group, catalog) if limit.name in present and limit.specifier]
    pins = [Pin(f"{limit.name}{limit.specifier}", limit.reason) for limit in limits]
    for pairing in pairings_with_needs(present, group.stack.as_partial(), catalog):
        pins += [Pin(need, f"for {pairing.package}: {pairing.reason}") for need in pairing.needs]
    specs = {pin.spec for pin in recipe.pip}
    new_pins = {pin.spec: pin for pin in pins if pin.spec not in specs}
    nvcc = [Pin(spec, "of the environment's CUDA") for spec in compiler_pins(named, group.stack.cuda)]
    return recipe._replace(conda=[*recipe.conda, *nvcc], pip=[*recipe.pip, *new_pins.values()])


def _with_builds_for_cpus(recipe: Recipe, group: Group) -> Recipe:
    """Add the frameworks that are kept on the CPU. On a CPU target, any variant stands for the one for CPUs."""
    wanted, platform = group.wanted, group.platform
    beside = wanted.kept_on_cpu(platform)
    pins = [
        Pin(REQUIREMENTS_FOR_CPUS[name] + wanted.wishes[name].releases, f"{TITLES[name]} is kept on the CPU")
        for name in beside
    ]
    in_stack = group.stack.versions if group.stack.is_cpu_only else ()
    ties = dict(recipe.ties)
    for framework in (*beside, *in_stack):
        wish = wanted.wish_for(framework, platform)
        if wish.variant:
            ties |= support_of(framework).ties_for_cpus(platform, wish.releases)
    return recipe._replace(pip=[*recipe.pip, *pins], ties=ties)


def limits_of(group: Group, catalog: Catalog) -> list[Limit]:
    """Return the limits on companions that hold for a group. A build for another CUDA is warned of, not ruled out."""
    limits = [limit for limit in paired_limits(group.stack.as_partial(), catalog) if limit not in group.waived]
    return [limit for limit in limits if limit.specifier or not limit.is_for_cuda]


def bounds_of(limits: list[Limit]) -> dict[str, str]:
    """Return a specifier for each package that these limit."""
    bounds: dict[str, str] = {}
    for limit in limits:
        bounds[limit.name] = both(bounds.get(limit.name), limit.specifier or NO_VERSION)
    return bounds
