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
from envbuilder.registry.listing import Listings

_INSTALLS_WITHOUT_COMPILER = ("built", "source")


def confirm_installed(draft: Draft, listings: Listings, platform: Platform) -> None:
    """Leave out the packages that the index lacks, and the versions that it has no wheel of."""
    pythons = minors_in(draft.pythons)
    lacking = {name for name in draft.installed if not listings[name]}
    preferred = []
    for preference in draft.preferred:
        if preference.name not in draft.installed or not holds(preference.marker, platform, None):
            preferred.append(preference)
            continue
        offers = listings[preference.name]
        offer = _same_or_nearest(preference, offers)
        # With no version near the one that was installed, the index's package of that name may be a stranger's.
        if not offer or all(each.fit(platform, python) == "unfit" for each in offers for python in pythons):
            lacking.add(preference.name)
        elif not _is_installable(offer, platform, pythons):
            draft.changes.add(reasons.VERSION_MISSING, draft.installed.pop(preference.name))
        elif satisfies(offer.version, preference.specifier):
            preferred.append(preference)
        else:
            draft.changes.add(reasons.NEAREST_VERSION, f"{offer.version} for {draft.installed[preference.name]}")
            preferred.append(with_specifier(preference, f"=={offer.version}"))

    for name in sorted(lacking):
        draft.changes.add(reasons.NOT_ON_INDEX, draft.installed.pop(name))
    draft.pip = [requirement for requirement in draft.pip if requirement.name not in lacking]
    draft.preferred = [preference for preference in preferred if preference.name not in lacking]


def _same_or_nearest(preference: UserRequirement, offers: Sequence[Offer]) -> Offer | None:
    """Return the preferred release; or else the next of its minor version, or the last before it."""
    wanted = numbers(pinned_version(preference.specifier) or "")
    of_minor = [offer for offer in offers if numbers(offer.version)[:2] == wanted[:2] and not offer.is_prerelease]
    later = [offer for offer in reversed(of_minor) if numbers(offer.version) >= wanted]
    same = (offer for offer in offers if satisfies(offer.version, preference.specifier))
    return next(same, None) or next(iter(later + of_minor), None)


def _is_installable(offer: Offer, platform: Platform, pythons: Sequence[Numbers]) -> bool:
    return not pythons or any(offer.fit(platform, python) in _INSTALLS_WITHOUT_COMPILER for python in pythons)
