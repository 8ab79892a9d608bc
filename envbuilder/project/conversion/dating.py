"""Find the day as of which an imported project is resolved."""

from collections.abc import Mapping
from typing import NamedTuple

from envbuilder.catalog.model import Catalog
from envbuilder.frameworks.jax import names as jax_names
from envbuilder.model.dates import days_after
from envbuilder.model.kinds import TITLES, Framework
from envbuilder.model.offers import allowed
from envbuilder.model.requirements import UserRequirement, parse_named
from envbuilder.model.specifiers import pinned_series, satisfies
from envbuilder.model.versions import numbers
from envbuilder.project.conversion import dumps
from envbuilder.project.conversion.draft import Draft
from envbuilder.project.conversion.stack import minors_in
from envbuilder.project.conversion.wheels import Published, Releases
from envbuilder.registry.listing import Listings

# After a release, its wheels for other Pythons, its conda packages and its companions take a while to appear.
_DAYS_AFTER_RELEASE = 45
_DAYS_WHILE_YOUNG = 365


class Event(NamedTuple):
    """A day, and the words that say what it is. With no day, there was no such event."""

    day: str = ""
    words: str = ""

    def is_recent(self, today: str) -> bool:
        """Return whether a project of this day can be resolved with today's packages."""
        return bool(self.day) and days_after(self.day, _DAYS_WHILE_YOUNG) > today


class Evidence(NamedTuple):
    """What is known of a file's age before the index is asked."""

    commit: Event
    ceiling: Event = Event()  # the start of the newest minor release of a framework, if the file allows no later one
    is_complete: bool = False  # it gives the version of every package
    is_mostly_pinned: bool = False

    @property
    def is_dated_by_pins(self) -> bool:
        """Whether the pins say when the file was written. Open ranges have no age."""
        return self.is_complete or (not self.commit.day and bool(self.ceiling.day or self.is_mostly_pinned))

    def project_day(self, need: Event) -> Event:
        """Return the day of the project, given the youngest release that it needs.

        A list of every package may be committed long after it was made, so its pins come first. In any other file
        the commit does, since a young one may pin an old release on purpose.
        """
        if self.commit.day and self.commit.day < need.day:  # it was edited since, or its release was overridden
            return _settled(need)
        if not self.is_dated_by_pins:
            return self.commit
        by_pins = _settled(max(need, self.ceiling))
        return min((event for event in (self.commit, by_pins) if event.day), default=Event())


def _settled(release: Event) -> Event:
    if not release.day:
        return Event()
    words = f"{_DAYS_AFTER_RELEASE} days after {release.words}, the youngest release that it needs"
    return Event(days_after(release.day, _DAYS_AFTER_RELEASE), words)


def gather_evidence(
    draft: Draft, commit_day: str, in_file: Mapping[Framework, str], published: Published, catalog: Catalog
) -> Evidence:
    """Return the evidence on a file whose own ranges for the frameworks are `in_file`."""
    packages = [*draft.pip, *draft.conda]
    pinned = [package for package in packages if pinned_series(package.specifier) or package.name in draft.installed]
    ceilings = [_ceiling(framework, in_file[framework], published[framework], catalog) for framework in draft.in_stack]
    return Evidence(
        commit=Event(commit_day, "the day of its last commit"),
        ceiling=max(ceilings),
        is_complete=draft.is_complete,
        is_mostly_pinned=bool(pinned) and 2 * len(pinned) >= len(packages),
    )


def _ceiling(framework: Framework, releases: str, published: Releases, catalog: Catalog) -> Event:
    """Return the start of the newest minor release in a range, if there are later ones."""
    matching = [release for release in published if satisfies(release, releases)]
    newest_minor = max((numbers(release)[:2] for release in matching), default=())
    if all(numbers(release)[:2] <= newest_minor for release in published):
        return Event()
    return _first_of(framework, [release for release in matching if numbers(release)[:2] == newest_minor], catalog)


def dated_requirements(draft: Draft) -> list[UserRequirement]:
    """Return the requirements whose releases on PyPI say something of the project's age."""
    pinned_in_conda = [each for each in draft.conda if each.specifier and dumps.is_python_package(each)]
    from_index = [each for each in draft.pip if each.name and not each.url]
    on_cpu = [parse_named(framework + draft.releases[framework]) for framework in sorted(draft.on_cpu)]
    if "jax" in draft.on_cpu:  # PyPI's copy of an old jaxlib may be much younger than its release
        on_cpu.append(parse_named(jax_names.BINARY_PACKAGE + draft.releases["jax"]))
    from_conda = [dumps.as_on_pypi(each, is_installed=False) for each in pinned_in_conda]
    return [*from_index, *draft.preferred, *on_cpu, *from_conda]


def youngest_need(draft: Draft, listings: Listings, published: Published, catalog: Catalog) -> Event:
    """Return the release after which all of the draft's requirements could first be met."""
    pythons = set(minors_in(draft.pythons))
    firsts = []
    for framework, wanted in draft.in_stack.items():
        for_python = [release for release, built in published[framework].items() if pythons.intersection(built)]
        firsts.append(_first_of(framework, [release for release in for_python if satisfies(release, wanted)], catalog))
    for requirement in dated_requirements(draft):
        offers = allowed(listings.get(requirement.name, []), requirement.specifier)
        events = (Event(offer.date, f"{requirement.name} {offer.version}") for offer in offers if offer.date)
        firsts.append(min(events, default=Event()))
    return max(firsts)


def _first_of(framework: Framework, releases: list[str], catalog: Catalog) -> Event:
    events = (Event(catalog.of(framework).date_of(release), f"{TITLES[framework]} {release}") for release in releases)
    return min(events, default=Event())


def lacks_dates(draft: Draft, listings: Listings) -> bool:
    """Return whether the index has dated none of the draft's packages: it did not answer, or it keeps no dates."""
    has_dates = any(offer.date for offers in listings.values() for offer in offers)
    return bool(dated_requirements(draft)) and not has_dates
