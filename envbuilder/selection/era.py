"""The day as of which a project is resolved."""

from envbuilder.catalog.model import Catalog
from envbuilder.frameworks.tensorflow.names import TITLE
from envbuilder.frameworks.tensorflow.patches import later_patch_named
from envbuilder.model.dates import days_after
from envbuilder.model.findings import Finding, finding
from envbuilder.model.specifiers import satisfies
from envbuilder.selection.constraints import Constraints

# A release's own dependencies and companions may follow it by some days.
_DAYS_TO_SETTLE = 14


def with_reachable_date(wanted: Constraints, catalog: Catalog) -> tuple[Constraints, list[Finding]]:
    """Return the constraints with their day moved on, if no wanted release existed by then; and a note if it was."""
    if not wanted.as_of:
        return wanted, []
    releases = {version for build in catalog.of("tensorflow").builds for version in build.patches}
    releases.update(
        filter(None, (later_patch_named(catalog, build, wanted.releases) for build in catalog.of("tensorflow").builds))
    )
    matching = [version for version in releases if not wanted.releases or satisfies(version, wanted.releases)]
    first = min(sorted(matching), key=catalog.of("tensorflow").date_of, default=None)
    if not first or catalog.of("tensorflow").date_of(first) <= wanted.as_of:
        return wanted, []
    day = days_after(catalog.of("tensorflow").date_of(first), _DAYS_TO_SETTLE)
    message = f"{TITLE} {first} came out after {wanted.as_of}, so packages are taken as of {day}"
    return wanted._replace(as_of=day), [finding("as-of-moved", "note", message, "choose another day with --as-of")]
