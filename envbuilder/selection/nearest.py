"""The nearest release that a machine can run, when it cannot run the project's own."""

from collections.abc import Sequence

from envbuilder.catalog.model import Catalog
from envbuilder.frameworks.tensorflow.routes import routes_across_major
from envbuilder.machine.model import Machine
from envbuilder.model.versions import Numbers, numbers, show
from envbuilder.selection.candidates import matching_releases
from envbuilder.selection.choose import Attempt, Choice, try_release
from envbuilder.selection.constraints import Constraints


def runnable_by_distance(
    machines: Sequence[Machine], wanted: Constraints, refused: Sequence[Attempt], catalog: Catalog
) -> list[Choice]:
    """Return a stack of each minor that runs, the nearest to the refused ones first.

    It is empty unless it is the machines that cannot run those.
    """
    own = {attempt.build.minor for attempt in refused}
    runnable = _runnable(machines, wanted, catalog) if own else {}
    if own & runnable.keys():
        return []
    lead = wanted.frameworks_on(machines[0].platform)[0]
    minors = sorted({build.minor for build in catalog.of(lead).builds})

    def distance(minor: Numbers) -> tuple[int, bool]:
        """Count the releases in between. Of two that are as near, the later is better."""
        return min(abs(minors.index(minor) - minors.index(each)) for each in own), minor < min(own)

    return [runnable[minor] for minor in sorted(runnable, key=distance)]


def nearest_way_out(
    machines: Sequence[Machine], wanted: Constraints, refused: Sequence[Attempt], catalog: Catalog
) -> str | None:
    """Say how to get the release that is nearest to the refused ones, if it is the machines that cannot run those."""
    by_distance = runnable_by_distance(machines, wanted, refused, catalog)
    if not by_distance:
        return None
    nearest = by_distance[0]
    way_out = f"the nearest release that runs here is {_offer(nearest, wanted)}"
    sound = next((choice for choice in by_distance if choice.verdict != "risky"), nearest)
    if sound != nearest:
        way_out += f"\nthat one is risky on this GPU; the nearest that is not is {_offer(sound, wanted)}"
    newest_refused = max(attempt.build.minor for attempt in refused)
    return "\n".join([way_out, *routes_across_major(newest_refused, nearest.build)])


def _runnable(machines: Sequence[Machine], wanted: Constraints, catalog: Catalog) -> dict[Numbers, Choice]:
    """Return the best stack of each minor that runs on the machines, whatever the project asks besides whose build."""
    platform = machines[0].platform
    lead = wanted.frameworks_on(platform)[0]
    anything = Constraints.only(lead, variant=wanted.wish_for(lead, platform).variant)._replace(source=wanted.source)
    found: dict[Numbers, Choice] = {}
    for release in matching_releases(catalog, anything, platform):
        if release.build.minor not in found and (choice := try_release(machines, release, anything, catalog).choice):
            found[release.build.minor] = choice
    return found


def _offer(choice: Choice, wanted: Constraints) -> str:
    """Name a release with the options that choose it: with a Python too, if it has none that the project allows."""
    minor = show(choice.build.minor)
    pythons = choice.build.pythons_of(choice.stack.version)
    has_python = any(wanted.allows_python(numbers(python)) for python in pythons)
    python_option = "" if has_python else f" --python {show(choice.stack.python)}"
    return f"{choice.build.title} {minor}: {choice.build.option}{python_option}"
