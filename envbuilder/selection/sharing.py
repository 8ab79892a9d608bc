"""Say what it costs frameworks to share a stack: what holds each back, or which pair is in the way."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from envbuilder.catalog.model import Build, Catalog
from envbuilder.frameworks import together
from envbuilder.machine.model import Machine
from envbuilder.model.findings import Finding, errors_in, finding
from envbuilder.model.kinds import CPU_VARIANT, FLAGS, TITLES, Framework, Platform
from envbuilder.model.versions import numbers, show
from envbuilder.selection import refusal
from envbuilder.selection.choose import Choice, Selection, select
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.lineups import OWN_ENVIRONMENTS

Selections = Mapping[Framework, Selection]


def each_alone(machines: Sequence[Machine], wanted: Constraints, catalog: Catalog) -> Selections:
    """Return what each framework would get in an environment of its own."""
    platform = machines[0].platform
    frameworks = wanted.frameworks_on(platform)
    return {name: select(machines, _alone(name, wanted, platform), catalog) for name in frameworks}


def _alone(framework: Framework, wanted: Constraints, platform: Platform) -> Constraints:
    own = wanted.for_only([framework], platform)
    return own if framework == wanted.frameworks_on(platform)[0] else own._replace(source=None)


def what_holds_each_back(best: Choice, alone: Selections, catalog: Catalog) -> Iterator[Finding]:
    """Give a note for each framework that the others keep from the release that it would have alone."""
    for build in best.candidate.builds:
        own = alone[build.framework].best
        version = best.stack.versions[build.framework]
        if not own or own.stack.release <= numbers(version):
            continue
        if reason := _between(_for_cuda_of(best, own.build, catalog), best):
            message = f"{build.title} is held at {version}, and alone would be {own.stack.version}: {reason}"
            yield finding("framework-holds-back", "note", message, f"for the newest of each, {OWN_ENVIRONMENTS}")


def _for_cuda_of(best: Choice, build: Build, catalog: Catalog) -> Build:
    """Return a build's twin for the CUDA of a stack, if it has one."""
    wanted = (build.version, build.platform, build.source, best.stack.cuda[:1])
    builds = catalog.of(build.framework).builds_like(build.version, build.platform)
    return next((each for each in builds if (each.version, each.platform, each.source, each.cuda[:1]) == wanted), build)


def _between(newer: Build, best: Choice) -> str | None:
    """Say what keeps a build out of a stack; None if it is not another framework."""
    builds = [newer if build.framework == newer.framework else build for build in best.candidate.builds]
    python = best.stack.python
    for first, second in itertools.combinations(builds, 2):
        if newer in (first, second) and (obstacle := together.obstacle_between(first, second, python)):
            return obstacle
    if show(python[:2]) not in newer.pythons_of(newer.version):
        return f"it has no build for the stack's Python, {show(python)}"
    return None


def refusal_of_one_among_several(
    machine: Machine, wanted: Constraints, catalog: Catalog
) -> tuple[list[Finding], Selection] | None:
    """Return the refusal of a framework that could not run even by itself, with the releases of it that failed."""
    lead, *partners = wanted.frameworks_on(machine.platform)
    if not partners:
        return None
    for framework, selection in each_alone([machine], wanted, catalog).items():
        if not selection.best:
            own = _alone(framework, wanted, machine.platform)
            error, *advice = refusal.explain_refusal([machine], own, selection, catalog)
            on_cpu = [] if framework == lead else [_keep_on_cpu(framework, machine.platform)]
            return [error._replace(fix="\nor ".join([error.fix, *on_cpu])), *advice], selection
    return None


def pair_in_the_way(machines: Sequence[Machine], wanted: Constraints, catalog: Catalog) -> Finding:
    """Return the error for frameworks that each run by themselves, and have no stack together."""
    platform = machines[0].platform
    frameworks = wanted.frameworks_on(platform)
    for some in [*itertools.combinations(frameworks, 2), frameworks]:
        selection = select(machines, wanted.for_only(some, platform), catalog)
        if not selection.best:
            break
    *others, last = [TITLES[name] + wanted.wish_for(name, platform).releases for name in some]
    message = f"{', '.join(others)} and {last} cannot share an environment here: {_first_obstacle(selection)}"
    two_environments = f"{OWN_ENVIRONMENTS}: `envbuilder create NAME --framework {some[-1]}` makes one"
    looser = refusal.looser_constraints(machines, wanted, catalog)
    ways_out = [_keep_on_cpu(some[-1], platform), two_environments, looser]
    return finding("frameworks-conflict", "error", message, "\nor ".join(filter(None, ways_out)))


def _first_obstacle(selection: Selection) -> str:
    """Return what the newest release of the lead that runs by itself has against its partners."""
    errors = [errors_in(loser.findings)[0] for loser in selection.losers]
    return next((item for item in errors if item.code == "frameworks-conflict"), errors[0]).message


def _keep_on_cpu(framework: Framework, platform: Platform) -> str:
    way_out = f"keep {TITLES[framework]} on the CPU, with {FLAGS[framework]} {CPU_VARIANT}"
    if framework == "torch" and platform != "win-64":
        way_out += ", which takes it from PyTorch's own index; conda-forge's is --with conda:pytorch-cpu"
    return way_out
