"""How old each named package may be in one solve.

Left alone, uv meets a conflict by taking ever older releases of the user's package, and reports success. A floor
turns that into a quick failure that names the cause. Floors are lowered only when no stack can meet them.
"""

import enum
from collections.abc import Collection, Sequence

from envbuilder.catalog.model import Catalog
from envbuilder.frameworks.builds import dependency_names
from envbuilder.locking.search.named import Named, NamedPackages
from envbuilder.model.dates import days_after
from envbuilder.model.offers import Offer, installable
from envbuilder.model.specifiers import both, pinned_version, satisfies
from envbuilder.model.versions import without_variant
from envbuilder.selection.plans import Group
from envbuilder.selection.recipe import bounds_of, limits_of

_DAYS_UNTIL_ANCIENT = 730


class Level(enum.IntEnum):
    """How high a package's floor is."""

    NONE = 0
    RECENT = 1  # any release that is not ancient
    ERA = 2  # its newest release on the day when the framework's came out
    NEWEST = 3


def ancient_before(offers: Sequence[Offer], release_day: str) -> str:
    """Return the day before which a release is far older than both the package's newest and the framework."""
    day = min(offers[0].date, release_day) if offers else ""
    return days_after(day, -_DAYS_UNTIL_ANCIENT) if day else ""


class Floors:
    """The floors of one search. All start at the newest release."""

    def __init__(self, named: NamedPackages, catalog: Catalog) -> None:
        self._named = named
        self._catalog = catalog
        self._levels: dict[str, Level] = {}

    def bounds(self, group: Group) -> dict[str, str]:
        """Return a specifier for each package that has a floor beside this group's stack."""
        limits = bounds_of(limits_of(group, self._catalog))
        # What the framework needs itself follows the framework, though the user may name it too.
        following = dependency_names(group.candidate.builds)
        bounds = {}
        for named in self._named.on(group.stack.python):
            is_settled = self._named.has_preference(named) or pinned_version(named.specifier)
            if named.manager == "pip" and named.name not in following and not is_settled:
                bounds[named.name] = self._bound(named, limits.get(named.name, ""), group)
        return {name: specifier for name, specifier in bounds.items() if specifier}

    def lower(self, names: Collection[str], group: Group, lowest: Level) -> bool:
        """Lower these floors by as many levels as it takes to let in another release. Return whether one came in."""
        before, levels_before = self.bounds(group), dict(self._levels)
        for level in sorted(Level, reverse=True):
            if level >= lowest:
                self._levels |= {name: min(level, self._level_of(name)) for name in names if name in before}
                if self.bounds(group) != before:
                    return True
        self._levels = levels_before  # beside another stack they would let one in
        return False

    def _level_of(self, name: str) -> Level:
        return self._levels.get(name, Level.NEWEST)

    def _bound(self, named: Named, limit: str, group: Group) -> str:
        level = self._level_of(named.name)
        if level == Level.NONE:
            return ""
        if named.kept and level == Level.NEWEST:
            return f">={without_variant(named.kept)}" if not limit or satisfies(named.kept, limit) else ""

        offers = [offer for offer in self._named.offers(named) if not limit or satisfies(offer.version, limit)]
        usable = installable(offers, group.platform, group.stack.python)
        if not usable:  # then at least no pre-release of them
            return f">={without_variant(offers[-1].version)}" if offers else ""
        floor = _floor_among(usable, level, self._catalog.of(group.stack.lead).date_of(group.stack.version))
        # uv would take a later release that needs a compiler, or that says that it is for earlier Pythons only.
        ceiling = "" if usable[0] is offers[0] else f"<={without_variant(usable[0].version)}"
        return both(f">={without_variant(floor.version)}", ceiling)


def _floor_among(usable: Sequence[Offer], level: Level, release_day: str) -> Offer:
    """Return the oldest release that a level lets in. Releases without a date are never too old."""
    if level == Level.NEWEST:
        return usable[0]
    of_era = next((offer for offer in usable if offer.date and offer.date <= release_day), usable[-1])
    if level == Level.ERA:
        return of_era
    horizon = ancient_before(usable, release_day)
    return [offer for offer in usable if offer is of_era or offer.date >= horizon][-1]
