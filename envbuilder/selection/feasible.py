"""Every release that some machines can run, for each Python. The project's packages choose among these."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from envbuilder.catalog.model import Catalog
from envbuilder.machine.model import Machine
from envbuilder.model.versions import Numbers, age_of
from envbuilder.selection.candidates import every_release
from envbuilder.selection.choose import Choice, Rank, try_release
from envbuilder.selection.constraints import Constraints


class Range(NamedTuple):
    """Equally sound stacks of one Python, the newest release first."""

    python: Numbers
    choices: list[Choice]


def feasible_ranges(machines: Sequence[Machine], wanted: Constraints, catalog: Catalog) -> list[Range]:
    """Return all the stacks that run on the machines: the range with the best stack first, then the newest Python."""
    alike: dict[tuple[Rank, Numbers], list[Choice]] = defaultdict(list)
    for release in every_release(catalog, wanted, machines[0].platform):
        if choice := try_release(machines, release, wanted, catalog).choice:
            alike[choice.rank._replace(age=()), release.python].append(choice)
    ranges = [Range(python, sorted(choices, key=lambda each: each.rank)) for (_, python), choices in alike.items()]
    return sorted(ranges, key=lambda each: (each.choices[0].rank, age_of(each.python)))
