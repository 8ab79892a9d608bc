"""Choose the best stack for machines of one platform, and keep each release that would have been preferred."""

from collections.abc import Sequence
from typing import NamedTuple

from envbuilder.catalog.model import Build, Candidate, Catalog
from envbuilder.cuda.compiler import missing_compiler
from envbuilder.frameworks.tensorflow.releases import OLDEST_INSTALLABLE
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.findings import (
    VERDICTS,
    Finding,
    Verdict,
    errors_in,
    finding,
    verdict,
    without_notes,
    worst_first,
)
from envbuilder.model.specifiers import both
from envbuilder.model.stack import PartialStack, Stack
from envbuilder.model.versions import Numbers, age_of, show
from envbuilder.selection.candidates import OLDEST_PYTHON, Release, candidates_of, conflicts, matching_releases
from envbuilder.selection.companions import Limit, crossed_limits
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.rules import judge_all

# What a machine without a GPU builds for: Pascal to Hopper.
DEFAULT_RANGE = ((6, 0), (6, 1), (7, 0), (7, 5), (8, 0), (8, 6), (8, 9), (9, 0))


class Rank(NamedTuple):
    """How good a choice is. Lower is better, and each field counts for more than those after it."""

    is_conda: bool
    doubt: int  # the verdict's place in VERDICTS
    is_overridden: bool  # the user's pins go against what the release is known to need
    is_unscanned: bool
    age: tuple[int, ...]


class Choice(NamedTuple):
    """A stack that runs on the machines, with the warnings and notes about it."""

    candidate: Candidate
    findings: list[Finding]
    overridden: Sequence[Limit] = ()  # the release's limits that give way to the user's pins

    @property
    def stack(self) -> Stack:
        return self.candidate.stack

    @property
    def build(self) -> Build:
        return self.candidate.build

    @property
    def verdict(self) -> Verdict:
        return verdict(self.findings)

    @property
    def rank(self) -> Rank:
        return Rank(
            is_conda=self.build.source == "conda",
            doubt=VERDICTS.index(self.verdict),
            is_overridden=bool(self.overridden),
            is_unscanned=self.build.grade != "scanned",
            age=age_of(self.stack.release[:3]),
        )


class Attempt(NamedTuple):
    """The best that one release can do for some machines."""

    release: Release
    candidate: Candidate | None  # None if it is broken or cannot be installed
    findings: list[Finding]
    overridden: Sequence[Limit] = ()

    @property
    def build(self) -> Build:
        return self.release.build

    @property
    def choice(self) -> Choice | None:
        return Choice(self.candidate, self.findings, self.overridden) if self.candidate else None


class Selection(NamedTuple):
    best: Choice | None
    losers: list[Attempt]  # those that would have been preferred


def select(machines: Sequence[Machine], wanted: Constraints, catalog: Catalog) -> Selection:
    """Try the releases in order of preference, until no later one could be better."""
    attempts: list[Attempt] = []
    best: Choice | None = None
    losers: list[Attempt] = []
    for release in matching_releases(catalog, wanted, machines[0].platform):
        if best and best.build.source == "pypi" and release.build.source == "conda":
            break
        if release.build.source == "conda" and any(_lost_to_packages(each, release.build.minor) for each in attempts):
            continue  # its needs are much the same, though fewer of them are known
        attempt = try_release(machines, release, wanted, catalog)
        choice = attempt.choice
        if choice and (not best or choice.rank < best.rank):
            best, losers = choice, list(attempts)
        attempts.append(attempt)
        if choice and choice.verdict == "ok" and choice.build.grade == "scanned" and not choice.overridden:
            break
    return Selection(best, losers if best else attempts)


def _lost_to_packages(attempt: Attempt, minor: Numbers) -> bool:
    """Return whether this is PyPI's build of a minor, and the user's packages rule it out."""
    is_that_build = attempt.build.source == "pypi" and attempt.build.minor == minor
    return is_that_build and any(item.code == "package-conflict" for item in attempt.findings)


def try_release(machines: Sequence[Machine], release: Release, wanted: Constraints, catalog: Catalog) -> Attempt:
    """Judge a release by itself, and then with each CUDA that it can have."""
    crossed = crossed_limits(wanted.packages, release.as_partial(), release.build.platform, catalog)
    own_findings = _judge_release(machines, release, wanted, catalog)
    asked = [bound.name for bound in wanted.packages]
    own_findings += missing_compiler(asked, str(release.build), release.build.cuda)
    own_findings += [_never_works(limit, release) for limit in crossed if limit.is_binding and not limit.specifier]
    if errors_in(own_findings):
        return Attempt(release, None, worst_first(own_findings))

    attempts = []
    for candidate in candidates_of(catalog, release):
        findings = judge_all(machines, candidate.stack.as_partial(), catalog)
        attempts.append(Attempt(release, None if errors_in(findings) else candidate, findings))
        if not without_notes(findings):
            break
    if not attempts:
        return Attempt(release, None, [_not_installable(release.build)])

    # No CUDA can take away a doubt about the release itself.
    least_doubt = VERDICTS.index(verdict(own_findings))

    def trouble(attempt: Attempt) -> tuple[int, int]:
        doubt = max(VERDICTS.index(verdict(attempt.findings)), least_doubt)
        return doubt, len(without_notes(attempt.findings))

    return min(attempts, key=trouble)._replace(overridden=[limit for limit in crossed if not limit.is_for_cuda])


def _judge_release(
    machines: Sequence[Machine], release: Release, wanted: Constraints, catalog: Catalog
) -> list[Finding]:
    """Return what speaks against a release whatever its CUDA."""
    # `check` only doubts a Python that a conda channel was not seen to have; `plan` does not gamble on it.
    findings = [
        item._replace(severity="error") if item.code == "python-unsupported" else item
        for item in judge_all(machines, release.as_partial(), catalog)
    ]
    if release.python < OLDEST_PYTHON:
        message = f"envbuilder cannot install Python {show(release.python)}"
        findings.append(finding("python-unsupported", "error", message, f"use Python {show(OLDEST_PYTHON)} or later"))
    if not wanted.allows_python(release.python):
        built_for = ", ".join(release.build.pythons_of(release.version))
        message = f"{release.build} is built for Python {built_for}, and the project asks for {wanted.pythons}"
        findings.append(finding("python-unsupported", "error", message, "widen the range of Pythons"))
    for name, asked, needed in conflicts(catalog, release, wanted):
        message = f"{name}{asked} conflicts with {release.build}, which needs {name}{needed}"
        findings.append(finding("package-conflict", "error", message, f"loosen the requirement on {name}"))
    return findings


def _never_works(limit: Limit, release: Release) -> Finding:
    message = f"{limit.name} does not work with {release.build}: {limit.reason}"
    return finding("package-conflict", "error", message, f"leave {limit.name} out")


def _not_installable(build: Build) -> Finding:
    message = f"no registry has the CUDA {show(build.cuda)} and cuDNN {show(build.cudnn[:2])} that {build} needs"
    if build.minor < OLDEST_INSTALLABLE:
        fix = f"use {build.title} {show(OLDEST_INSTALLABLE)} or later"
    else:
        fix = "`envbuilder catalog update` scans new libraries"
    return finding("not-installable", "error", message, fix)


def keep_earlier(
    machines: Sequence[Machine], earlier: PartialStack, wanted: Constraints, catalog: Catalog
) -> Choice | None:
    """Return the stack of an earlier lock, if it still meets the constraints and suits the machines."""
    stack = earlier.as_whole()
    if not stack or wanted.source not in (None, stack.source):
        return None
    python = wanted.python or stack.python[:2]
    if not wanted.allows_python(python):
        return None
    same_release = Constraints(both(wanted.releases, f"=={stack.tensorflow}"), python, stack.source, as_of=wanted.as_of)
    for release in matching_releases(catalog, same_release, machines[0].platform):
        if show(python[:2]) not in release.build.pythons_of(release.version):
            continue
        if not try_release(machines, release, wanted, catalog).candidate:  # as with a package that was added since
            continue
        for candidate in candidates_of(catalog, release, every=True):
            if candidate.stack.cuda == stack.cuda and candidate.stack.cudnn == stack.cudnn:
                findings = judge_all(machines, candidate.stack.as_partial(), catalog)
                if not errors_in(findings):
                    return Choice(candidate, findings)
    return None


def with_default_gpus(machine: Machine, wanted: Constraints, catalog: Catalog) -> Machine:
    """Give a machine whose GPU is unknown the widest part of the default range that some stack serves natively."""
    if machine.gpus:
        return machine
    if not select([machine], wanted, catalog).best:  # then no GPU would help
        return machine
    gpus = tuple(Gpu(f"compute capability {show(capability)}", capability) for capability in DEFAULT_RANGE)
    from_one_source = wanted._replace(source=wanted.source or "pypi")
    for width in range(len(gpus), 0, -1):
        for start in range(len(gpus) - width + 1):
            assumed = machine._replace(gpus=gpus[start : start + width])
            best = select([assumed], from_one_source, catalog).best
            if best and best.verdict != "risky":
                return assumed
    return machine
