"""The day as of which a project is resolved."""

from envbuilder.catalog.model import Catalog
from envbuilder.frameworks.patches import later_patch_named
from envbuilder.model.dates import days_after
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import TITLES, Framework
from envbuilder.model.specifiers import satisfies
from envbuilder.selection.constraints import Constraints

# A release's own dependencies and companions may follow it by some days.
_DAYS_TO_SETTLE = 14


def with_reachable_date(wanted: Constraints, catalog: Catalog) -> tuple[Constraints, list[Finding]]:
    """Return the constraints with their day moved on, if no wanted release existed by then; and a note if it was."""
    if not wanted.as_of:
        return wanted, []
    firsts = [_first_release(framework, wanted, catalog) for framework in wanted.frameworks_on("linux-64")]
    came_out, title = max(firsts)
    if came_out <= wanted.as_of:
        return wanted, []
    day = days_after(came_out, _DAYS_TO_SETTLE)
    message = f"{title} came out after {wanted.as_of}, so packages are taken as of {day}"
    return wanted._replace(as_of=day), [finding("as-of-moved", "note", message, "choose another day with --as-of")]


def _first_release(framework: Framework, wanted: Constraints, catalog: Catalog) -> tuple[str, str]:
    """Return the day and the title of a framework's first wanted release; both are empty if there is none."""
    section, specifier = catalog.of(framework), wanted.wish_for(framework, "linux-64").releases
    releases = {version for build in section.builds for version in build.patches}
    releases.update(filter(None, (later_patch_named(catalog, build, specifier) for build in section.builds)))
    matching = [version for version in releases if not specifier or satisfies(version, specifier)]
    first = min(sorted(matching), key=section.date_of, default=None)
    return (section.date_of(first), f"{TITLES[framework]} {first}") if first else ("", "")
