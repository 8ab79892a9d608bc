"""Check the packages of a dump or a freeze against the index, which need not have what was installed."""

from collections.abc import Sequence

from envbuilder.model.kinds import Platform
from envbuilder.model.offers import Offer
from envbuilder.model.requirements import UserRequirement, with_specifier
from envbuilder.model.specifiers import holds, pinned_version, satisfies
from envbuilder.model.versions import Numbers, numbers
from envbuilder.project.conversion.draft import Draft
from envbuilder.project.conversion.stack import minors_in
from envbuilder.project.importers import reasons
from envbuilder.project.importers.imported import PYTHON_MINORS
from envbuilder.registry.listing import Listings


def confirm_installed(draft: Draft, listings: Listings, platform: Platform) -> None:
    """Leave out the packages that the index lacks, and the versions that it has no wheel of."""
    pythons = minors_in(draft.pythons) or PYTHON_MINORS
    lacking = {name for name in draft.installed if not listings[name]}
    preferred = []
    for preference in draft.preferred:
        if preference.name not in draft.installed or not holds(preference.marker, platform, None):
            preferred.append(preference)
            continue
        offers = listings[preference.name]
        near = _near(preference, offers)
        offer = _first_installable(near, platform, pythons)
        # With no version near the one that was installed, the index's package of that name may be a stranger's.
        if not near or all(each.fit(platform, python) == "unfit" for each in offers for python in pythons):
            lacking.add(preference.name)
        elif not offer:
            draft.changes.add(reasons.VERSION_MISSING, draft.installed.pop(preference.name))
        elif satisfies(offer.version, preference.specifier):
            preferred.append(preference)
        else:
            draft.changes.add(reasons.NEAREST_VERSION, f"{offer.version} for {draft.installed[preference.name]}")
            preferred.append(with_specifier(preference, f"=={offer.version}"))

    for name in sorted(lacking):
        line = draft.installed.pop(name)
        if name in draft.moved_from_conda:  # it was asked for by hand, and may be no Python package
            draft.conda.append(draft.moved_from_conda.pop(name))
        else:
            draft.changes.add(reasons.NOT_ON_INDEX, line)
    draft.pip = [requirement for requirement in draft.pip if requirement.name not in lacking]
    draft.preferred = [preference for preference in preferred if preference.name not in lacking]


def _near(preference: UserRequirement, offers: Sequence[Offer]) -> list[Offer]:
    """Return the preferred release, then the later ones of its minor version, then the earlier: the nearest first."""
    wanted = numbers(pinned_version(preference.specifier) or "")
    of_minor = [offer for offer in offers if _minor(numbers(offer.version)) == _minor(wanted)]
    same = [offer for offer in of_minor if satisfies(offer.version, preference.specifier)]
    others = [offer for offer in of_minor if not (offer in same or offer.is_prerelease or offer.is_yanked)]
    later = [offer for offer in reversed(others) if numbers(offer.version) >= wanted]
    earlier = [offer for offer in others if numbers(offer.version) < wanted]
    return same + later + earlier


def _minor(version: Numbers) -> Numbers:
    return (*version, 0)[:2]


def _first_installable(offers: Sequence[Offer], platform: Platform, pythons: Sequence[Numbers]) -> Offer | None:
    """Return the first offer that needs no compiler. Source alone will do, unless others show that it is compiled."""
    fits = {offer: {offer.fit(platform, python) for python in pythons} for offer in offers}
    built = [offer for offer in offers if "built" in fits[offer]]
    if any(file.abi != "none" for offer in built for file in offer.built):
        return built[0]
    return next((offer for offer in offers if fits[offer] & {"built", "source"}), None)
