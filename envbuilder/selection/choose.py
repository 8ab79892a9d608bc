"""Rank the candidates for machines of one platform, and say why each better one lost."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from envbuilder.catalog.model import Build, Catalog
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.findings import Finding, errors_in, finding, verdict, worst_first
from envbuilder.model.versions import numbers, show
from envbuilder.selection.candidates import OLDEST_PYTHON, Candidate, Constraints, conflicts, releases, variants
from envbuilder.selection.rules import judge
from envbuilder.selection.stack import Stack

VERDICTS = ("ok", "unknown", "risky", "broken")
# What a machine without a GPU builds for: Pascal to Hopper.
DEFAULT_RANGE = ((6, 0), (6, 1), (7, 0), (7, 5), (8, 0), (8, 6), (8, 9), (9, 0))


class Attempt(NamedTuple):
    """The best that one TensorFlow build can do for some machines."""

    build: Build
    stack: Stack
    candidate: Candidate | None  # None if it is broken or cannot be installed
    findings: list[Finding]

    @property
    def rank(self) -> tuple[bool, int, bool, tuple[int, ...]]:
        """Lower is better. A build that we only read about loses to one that we scanned."""
        newest = tuple(-part for part in numbers(self.stack.tensorflow or "")[:3])
        return (
            self.build.source != "pypi",
            VERDICTS.index(verdict(self.findings)),
            self.build.grade != "scanned",
            newest,
        )


class Selection(NamedTuple):
    best: Attempt | None
    losers: list[Attempt]  # those that would have been preferred


def judge_all(machines: Sequence[Machine], stack: Stack, catalog: Catalog) -> list[Finding]:
    return worst_first(item for machine in machines for item in judge(machine, stack, catalog))


def attempt(
    machines: Sequence[Machine], build: Build, partial: Stack, wanted: Constraints, catalog: Catalog
) -> Attempt:
    findings = judge_all(machines, partial, catalog)
    # `check` doubts a Python that a conda channel was not seen to have; `plan` does not gamble on it.
    findings = [f._replace(severity="error") if f.code == "python-unsupported" else f for f in findings]
    if (partial.python or ()) < OLDEST_PYTHON:
        message = f"envbuilder cannot install Python {show(partial.python or ())}"
        findings.append(finding("python-unsupported", "error", message, f"use Python {show(OLDEST_PYTHON)} or later"))
    for name, asked, needed in conflicts(catalog, build, partial, wanted):
        message = f"{name}{asked} conflicts with {build}, which needs {name}{needed}"
        findings.append(finding("package-conflict", "error", message, f"loosen the requirement on {name}"))
    if errors_in(findings):
        return Attempt(build, partial, None, worst_first(findings))
    tried, floor = [], VERDICTS.index(verdict(findings))
    for candidate in variants(catalog, build, partial):
        findings = judge_all(machines, candidate.stack, catalog)
        tried.append(Attempt(build, candidate.stack, None if errors_in(findings) else candidate, findings))
        if not any(item.severity != "note" for item in findings):
            break
    if tried:
        return min(tried, key=lambda one: (max(one.rank[1], floor), sum(f.severity != "note" for f in one.findings)))
    message = f"no registry has the CUDA {show(build.cuda)} and cuDNN {show(build.cudnn[:2])} that {build} needs"
    fix = "use TensorFlow 1.13 or later" if build.minor < (1, 13) else "`envbuilder catalog update` scans new libraries"
    return Attempt(build, partial, None, [finding("not-installable", "error", message, fix)])


def select(machines: Sequence[Machine], wanted: Constraints, catalog: Catalog) -> Selection:
    tried: list[Attempt] = []
    for build, partial in releases(catalog, wanted, machines[0].platform):
        if build.source == "conda" and any(one.candidate and one.build.source == "pypi" for one in tried):
            break
        tried.append(attempt(machines, build, partial, wanted, catalog))
        if tried[-1].candidate and tried[-1].rank[1:3] == (0, False):
            break
    best = min((one for one in tried if one.candidate), key=lambda one: one.rank, default=None)
    return Selection(best, tried[: tried.index(best)] if best else tried)


def keep(machines: Sequence[Machine], stack: Stack, wanted: Constraints, catalog: Catalog) -> Attempt | None:
    """An earlier choice, if it still meets the constraints and suits the machines."""
    exact = f"{wanted.tensorflow},=={stack.tensorflow}".lstrip(",")
    python = wanted.python or (stack.python or ())[:2]
    if wanted.source not in (None, stack.source):
        return None
    for build, partial in releases(catalog, Constraints(exact, python, stack.source), machines[0].platform):
        for candidate in variants(catalog, build, partial, every=True):
            if (candidate.stack.cuda, candidate.stack.cudnn) == (stack.cuda, stack.cudnn):
                findings = judge_all(machines, candidate.stack, catalog)
                if not errors_in(findings) and show(python[:2]) in build.patches[stack.tensorflow or ""]:
                    return Attempt(build, candidate.stack, candidate, findings)
    return None


def with_default_gpus(machine: Machine, wanted: Constraints, catalog: Catalog) -> Machine:
    """A machine whose GPU is unknown gets the widest run of the default range that some stack serves natively."""
    if machine.gpus:
        return machine
    spans = [DEFAULT_RANGE[a:b] for a in range(len(DEFAULT_RANGE)) for b in range(a + 1, len(DEFAULT_RANGE) + 1)]
    options = [
        machine._replace(gpus=tuple(Gpu(f"compute capability {show(capability)}", capability) for capability in span))
        for span in sorted(spans, key=len, reverse=True)
    ]
    # If nothing can be installed whatever the GPU, there is no range to look for.
    if select([machine], wanted, catalog).best:
        for option in options:
            best = select([option], wanted._replace(source=wanted.source or "pypi"), catalog).best
            if best and verdict(best.findings) != "risky":
                return option
    return machine
