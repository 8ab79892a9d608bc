"""Find the day as of which an imported project is resolved."""

from collections.abc import Iterator
from typing import NamedTuple

from envbuilder.catalog.model import Catalog
from envbuilder.frameworks.tensorflow.names import TITLE
from envbuilder.model.dates import days_after
from envbuilder.model.offers import allowed
from envbuilder.model.requirements import UserRequirement
from envbuilder.model.specifiers import overlap, pinned_series, satisfies
from envbuilder.project.conversion import dumps
from envbuilder.project.conversion.draft import Draft
from envbuilder.project.conversion.stack import minors_in
from envbuilder.project.conversion.wheels import Published
from envbuilder.registry.listing import Listings

# After a release, its wheels for other Pythons, its conda packages and its companions take a while to appear.
DAYS_AFTER_RELEASE = 45
_DAYS_WHILE_YOUNG = 365
_ANY_FUTURE_RELEASE = ">=1000"


class Evidence(NamedTuple):
    """A day, and the words that say what happened on it."""

    day: str = ""
    event: str = ""


def is_young(day: str, today: str) -> bool:
    """Return whether a project of that day is recent enough to be resolved with today's packages."""
    return days_after(day, _DAYS_WHILE_YOUNG) > today


def dated_requirements(draft: Draft) -> list[UserRequirement]:
    """Return the requirements whose releases on PyPI say something of the project's age."""
    pinned_in_conda = [each for each in draft.conda if each.specifier and dumps.is_python_package(each)]
    from_index = [each for each in draft.pip if each.name and not each.url]
    return [*from_index, *draft.preferred, *(dumps.as_on_pypi(each, is_installed=False) for each in pinned_in_conda)]


def youngest_need(draft: Draft, listings: Listings, published: Published, catalog: Catalog) -> Evidence:
    """Return the first day on which all of the draft's requirements could be met."""
    return max(_first_releases(draft, listings, published, catalog), default=Evidence())


def _first_releases(draft: Draft, listings: Listings, published: Published, catalog: Catalog) -> Iterator[Evidence]:
    """Yield the first release that meets each requirement."""
    pythons = set(minors_in(draft.pythons))
    releases = [each for each in published if satisfies(each, draft.releases) and pythons.intersection(published[each])]
    if releases:
        yield min(Evidence(catalog.date_of(release), f"{TITLE} {release}") for release in releases)
    for requirement in dated_requirements(draft):
        offers = [offer for offer in allowed(listings.get(requirement.name, []), requirement.specifier) if offer.date]
        if offers:
            yield min(Evidence(offer.date, f"{requirement.name} {offer.version}") for offer in offers)


def project_day(draft: Draft, commit: Evidence, need: Evidence) -> Evidence:
    """Return the day that the evidence points to; none where there is too little.

    The pins alone date a file that lists every package, since it may have been committed long after it was made.
    In any other file the commit comes first: a young one may pin an old release on purpose.
    """
    by_pins = Evidence()
    if need.day:
        event = f"{DAYS_AFTER_RELEASE} days after {need.event}, the youngest release that it needs"
        by_pins = Evidence(days_after(need.day, DAYS_AFTER_RELEASE), event)
    if not commit.day:
        return by_pins if draft.is_complete or has_pins_that_date_it(draft) else Evidence()
    if commit.day < need.day:  # it was edited since, or its release was overridden
        return by_pins
    return min(commit, by_pins) if draft.is_complete and by_pins.day else commit


def has_pins_that_date_it(draft: Draft) -> bool:
    """Return whether the framework has an upper bound, or half of the packages are pinned. Open ranges have no age."""
    packages = [*draft.pip, *draft.conda]
    pinned = [each for each in packages if pinned_series(each.specifier)]
    return not overlap(draft.releases, _ANY_FUTURE_RELEASE) or 0 < len(packages) <= 2 * len(pinned)


def has_dates(listings: Listings) -> bool:
    """Return whether the index answered, and says when its files were uploaded. Some mirrors do not."""
    return any(offer.date for offers in listings.values() for offer in offers)
