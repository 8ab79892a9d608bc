"""Read from a failure which releases of the stack's frameworks the packages ask for."""

from envbuilder.frameworks.names import names_in_requirements
from envbuilder.locking.solve import Failure
from envbuilder.model.kinds import Framework
from envbuilder.model.specifiers import satisfies


def ranges_needed(failure: Failure) -> dict[Framework, list[str]]:
    """Return the ranges that packages ask for, of each framework whose release in the stack is in none of them."""
    needed = {}
    for framework, version in failure.group.stack.versions.items():
        ranges = [each for name in names_in_requirements(framework) for each in failure.dependencies.get(name, ())]
        if ranges and not any(satisfies(version, each) for each in ranges):
            needed[framework] = ranges
    return needed


def releases_needed(failure: Failure) -> list[str]:
    """Return those ranges for the stack's lead."""
    return ranges_needed(failure).get(failure.group.stack.lead, [])
