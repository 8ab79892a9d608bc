"""Hold a stack's second or third framework to other releases, where a failure is about it and not about the lead."""

from collections.abc import Iterator

from envbuilder.catalog.model import Build, Catalog
from envbuilder.frameworks.builds import declared_bounds
from envbuilder.frameworks.names import framework_of
from envbuilder.locking.search.ranges import ranges_needed
from envbuilder.locking.solve import Failure
from envbuilder.model.versions import numbers, without_variant
from envbuilder.selection.choose import Rank, select
from envbuilder.selection.constraints import Constraints


def partners_in(failure: Failure) -> list[Build]:
    """Return the builds, other than the lead's, that a failure mentions."""
    mentioned = {framework_of(name) for name in failure.names}
    return [build for build in failure.group.candidate.partners if build.framework in mentioned]


def with_other_partner(failure: Failure, wanted: Constraints, catalog: Catalog) -> Constraints | None:
    """Return the constraints that give the best stack in which a partner may not fail in the same way."""
    machines = list(failure.group.targets.values())
    ranked: list[tuple[Rank, Constraints]] = []
    for narrowed in _narrowings(failure, wanted, catalog):
        if best := select(machines, narrowed, catalog).best:
            ranked.append((best.rank, narrowed))
    return min(ranked, key=lambda each: each[0])[1] if ranked else None


def _narrowings(failure: Failure, wanted: Constraints, catalog: Catalog) -> Iterator[Constraints]:
    needed = ranges_needed(failure)
    for build in partners_in(failure):
        if build.framework in needed:
            yield from (wanted.narrowed(build.framework, each) for each in needed[build.framework])
        elif not needed and (older := _last_with_other_bounds(build, failure, catalog)):
            yield wanted.narrowed(build.framework, f"<={without_variant(older.version)}")


def _last_with_other_bounds(build: Build, failure: Failure, catalog: Catalog) -> Build | None:
    """Return the newest earlier release that asks something else of the other packages in a failure."""
    disputed = [name for name in failure.names if framework_of(name) != build.framework]
    python = failure.group.stack.python

    def asked_by(each: Build) -> list[str | None]:
        return [declared_bounds(each, python).get(name) for name in disputed]

    earlier = [each for each in catalog.of(build.framework).builds if numbers(each.version) < numbers(build.version)]
    alike = [each for each in earlier if (each.platform, each.variant) == (build.platform, build.variant)]
    return next((each for each in alike if asked_by(each) != asked_by(build)), None)
