"""Say what a search changed: which packages held the stack back, and which were held back themselves."""

import datetime
from collections.abc import Iterator, Sequence

from envbuilder.frameworks.builds import dependency_names
from envbuilder.frameworks.names import has_its_version
from envbuilder.locking.job import LockJob
from envbuilder.locking.packages import LockedPackage
from envbuilder.locking.search.floors import ancient_before
from envbuilder.locking.search.loop import Solved
from envbuilder.locking.search.named import Named, NamedPackages
from envbuilder.locking.search.ranges import ranges_needed
from envbuilder.locking.solve import Failure
from envbuilder.model.dates import days_after
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import TITLES
from envbuilder.model.offers import Offer
from envbuilder.model.specifiers import normalise, pinned_version, satisfies
from envbuilder.model.stack import Stack
from envbuilder.model.versions import show, without_variant
from envbuilder.selection.advice import OWN_ENVIRONMENT
from envbuilder.selection.companions import paired_limits, warnings_about
from envbuilder.selection.plans import Group

_MOST_LISTED = 8


def findings_about(planned: Group, solved: Solved, named: NamedPackages, job: LockJob) -> list[Finding]:
    """Return all that the user should know of a solution, beyond what the rules say of its stack."""
    return [
        *_what_moved_the_stack(planned.stack, solved, named),
        *_held_back(solved, named, job),
        *_preferences_not_kept(solved, job),
        *_limits_given_up(solved, job),
        *_compiler_needed(solved, named),
        *_later_day_for_conda(solved),
    ]


def to_be_compiled(solved: Solved, named: NamedPackages) -> list[LockedPackage]:
    """Return the source packages of a solution that have wheels for other Pythons."""
    group, pip = solved.group, solved.solution.pip
    sources = [each for each in pip.packages if not each.is_wheel and each.name not in pip.direct]
    named.list_pip(each.name for each in sources)
    releases = {each: named.release(each.name, each.version) for each in sources}
    fits = {each: offer.fit(group.platform, group.stack.python) for each, offer in releases.items() if offer}
    return [each for each, fit in fits.items() if fit in ("compiled", "too-new")]


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - _MOST_LISTED} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(items[:_MOST_LISTED]) + more


def _what_moved_the_stack(planned: Stack, solved: Solved, named: NamedPackages) -> Iterator[Finding]:
    chosen = solved.group.stack
    changes = [
        f"{TITLES[framework]} {version} in place of {planned.versions[framework]}"
        for framework, version in chosen.versions.items()
        if version != planned.versions[framework]
    ]
    if chosen.python != planned.python:
        changes.append(f"Python {show(chosen.python)} in place of {show(planned.python)}")
    if not changes:
        return

    reasons = reasons_of(solved.moved_by)
    unfit_before = [*named.misfits(planned.python), *named.unfit_preferences(planned.python)]
    unfit_now = [*named.misfits(chosen.python), *named.unfit_preferences(chosen.python)]
    if mended := [f"{misfit.name} {misfit.version}" for misfit in unfit_before if misfit not in unfit_now]:
        verb = "is" if len(mended) == 1 else "are"
        reasons.append(f"{_listed(mended)} {verb} not made for Python {show(planned.python)}")
    message = f"the project's packages chose {', and '.join(changes)}: {'; '.join(reasons)}"
    yield finding("package-holds-back", "note", message, OWN_ENVIRONMENT)


def reasons_of(moved_by: Sequence[Failure]) -> list[str]:
    """Say in a few words why each package moved the stack, by the last release that it could not have."""
    reasons = {}
    for failure in moved_by:
        named = (each.name for each in failure.group.wanted.packages if normalise(each.name) in failure.names)
        named = (name for name in named if not has_its_version(name))
        holder = " with ".join(dict.fromkeys(named)) or "a dependency"
        reasons[holder] = f"{holder} {_what_it_lacked(failure)}"
    return list(reasons.values())


def _what_it_lacked(failure: Failure) -> str:
    stack = failure.group.stack
    for framework, ranges in ranges_needed(failure).items():
        if len(set(ranges)) == 1:
            return f"needs {TITLES[framework]}{ranges[0]}"
        return f"needs another release than {TITLES[framework]} {stack.versions[framework]}"
    bounded = [
        name + first for name, (first, *_) in failure.dependencies.items() if first and not has_its_version(name)
    ]
    over = f", because of {bounded[0]}" if len(bounded) == 1 else ""
    return f"cannot be had with {stack.title} on Python {show(stack.python)}{over}"


def _held_back(solved: Solved, named: NamedPackages, job: LockJob) -> Iterator[Finding]:
    """Name each package that did not get its newest release. One that got an ancient one is a warning."""
    stack = solved.group.stack
    versions = {(each.manager, normalise(each.name)): each.version for each in solved.solution.packages}
    following = dependency_names(solved.group.candidate.builds)
    older, unlisted = [], []
    for each in named.on(stack.python):
        version = versions.get((each.manager, normalise(each.name)))
        if not version or version == each.kept or named.has_preference(each) or pinned_version(each.specifier):
            continue
        offers = named.offers(each)
        got = next((offer for offer in offers if _is_same(offer, version, each)), None)
        if not offers:
            unlisted.append(each.name)
        elif each.manager == "conda" and not got:  # it is younger than the day
            continue
        elif trouble := _trouble_with(got, offers, job.catalog.of(stack.lead).date_of(stack.version)):
            message = f"{each.name} is locked at {version}, {trouble}; its newest, {offers[0].version}, does not fit"
            fix = f"to see what is in the way, ask for '{each.name}>={without_variant(offers[0].version)}'"
            yield finding("package-held-back", "warning", message, fix)
        elif got is not offers[0] and each.name not in following:
            older.append(f"{each.name} {version} (not {offers[0].version})")
    if older:
        message = f"the stack or other packages allow only {_listed(older)}"
        yield finding("package-held-back", "note", message, "to see what is in the way, ask for the newer release")
    if unlisted and named.has_gaps:
        message = f"the releases of {_listed(unlisted)} could not be listed, so an old one may have been taken"
        yield finding("packages-may-decide", "note", message, "run `envbuilder lock --upgrade` when the index answers")


def _is_same(offer: Offer, version: str, named: Named) -> bool:
    return offer.version == version or (named.manager == "pip" and satisfies(version, f"=={offer.version}"))


def _trouble_with(got: Offer | None, offers: Sequence[Offer], release_day: str) -> str:
    """Say why a release is probably not what the user meant; empty if it may well be."""
    if got is None:  # `offers` has neither of these kinds while there is any other
        return "a pre-release or a withdrawn one"
    if got is not offers[0] and got.date and got.date < ancient_before(offers, release_day):
        return f"which is from {got.date}"
    return ""


def _preferences_not_kept(solved: Solved, job: LockJob) -> Iterator[Finding]:
    versions = {package.name: package.version for package in solved.solution.pip.packages}
    changed = [
        f"{each.name} {pinned_version(each.specifier)} -> {versions[each.name]}"
        for each in job.spec.preferred
        if each.name in versions and not satisfies(versions[each.name], each.specifier)
    ]
    if changed:
        message = f"these preferred versions did not fit: {', '.join(changed)}"
        yield finding("preference-not-kept", "note", message, "to insist on one, move it from `prefer` to `pip`")


def _limits_given_up(solved: Solved, job: LockJob) -> Iterator[Finding]:
    """Warn of each package that is locked outside the versions that are known to work in the stack."""
    stack = solved.group.stack.as_partial()
    versions = {package.name: package.version for package in solved.solution.packages}
    limits = dict.fromkeys([*solved.group.waived, *paired_limits(stack, job.catalog, versions)])
    crossed = [each for each in limits if each.name in versions and not each.admits(f"=={versions[each.name]}")]
    return warnings_about(crossed, stack)


def _compiler_needed(solved: Solved, named: NamedPackages) -> Iterator[Finding]:
    if compiled := [f"{each.name} {each.version}" for each in to_be_compiled(solved, named)]:
        message = f"there is no wheel of {_listed(compiled)} for Python {show(solved.group.stack.python)}"
        yield finding(
            "needs-compiler", "warning", message, "if installing fails, install a C compiler or allow another release"
        )


def _later_day_for_conda(solved: Solved) -> Iterator[Finding]:
    if solved.conda_delay:
        as_of = solved.group.wanted.as_of
        day = days_after(as_of, solved.conda_delay)
        taken = f"as of {day}" if day < datetime.date.today().isoformat() else "whatever their day"
        message = f"the channels had no conda packages that fit on {as_of}, so those are taken {taken}"
        yield finding(
            "as-of-moved", "note", message, "a package that is on PyPI too can be moved from `conda` to `pip`"
        )
