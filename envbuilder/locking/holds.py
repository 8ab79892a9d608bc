"""Find what keeps a package from its newest release even when every pin is let go.

Each answer is read, from the manifest, the index or the rules, or is the solver's account of a trial.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from envbuilder.cuda.packages import CONDA_MARKER, is_library_package, library_kind
from envbuilder.frameworks.builds import declared_bounds
from envbuilder.frameworks.names import framework_of, has_its_version
from envbuilder.frameworks.patches import last_patch_of, update_command
from envbuilder.locking.graph import Graph, Node
from envbuilder.locking.inputs import constraints_of
from envbuilder.locking.job import LockJob
from envbuilder.locking.packages import LockedPackage
from envbuilder.locking.search.findings import reasons_of
from envbuilder.locking.search.loop import Solved
from envbuilder.locking.solve import Failure, StackSolver
from envbuilder.locking.solver_requests import Steering
from envbuilder.model.codes import Cause
from envbuilder.model.findings import Finding, without_notes
from envbuilder.model.kinds import TITLES, Framework
from envbuilder.model.offers import Offer
from envbuilder.model.requirements import UserRequirement, parse_conda, parse_pip
from envbuilder.model.specifiers import holds, normalise, satisfies
from envbuilder.model.versions import numbers, show, without_variant
from envbuilder.registry.failures import names_in
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.planner import make_plan
from envbuilder.selection.recipe import recipe_of
from envbuilder.selection.rules import judge

HoldKind = Literal["gpu", "driver", "system", "package", "python", "manifest", "stack", "catalogue"]

_KIND_OF_CAUSE: dict[Cause, HoldKind] = {
    "gpu-too-old": "gpu",
    "gpu-too-new": "gpu",
    "driver-too-old": "driver",
    "cuda-version-mismatch": "package",
    "cudnn-version-mismatch": "package",
    "unknown": "catalogue",
}


class Hold(NamedTuple):
    """What holds a package back."""

    kind: HoldKind
    holders: Sequence[str]  # the packages, or the target, if the kind has any
    evidence: str


class Holds:
    """Explains the versions in one group of an upgrade."""

    def __init__(self, upgraded: Solved, job: LockJob, findings: Sequence[Finding]) -> None:
        """`findings` are what the upgrade said of its stacks."""
        self._findings = findings
        self._upgraded = upgraded
        self._group = upgraded.group
        settings = replace(job.settings, refresh=False)  # the upgrade has just refreshed
        self._job = job._replace(settings=settings, is_stack_closed=True)
        self._solver = StackSolver(self._job)

    def on(self, package: LockedPackage, newest: Offer) -> Hold | None:
        """Return what keeps a package from its newest release; None if asking for that release would get it."""
        name = normalise(package.name)
        framework = framework_of(name)
        if framework and framework in self._group.stack.versions and has_its_version(name):
            return next(self._on_framework(framework, newest), None)
        read = (self._in_manifest(package, newest), self._of_stack(package, newest), self._of_python(package, newest))
        return next((hold for found in read for hold in found), None) or self._by_trial(package, newest)

    def _in_manifest(self, package: LockedPackage, newest: Offer) -> Iterator[Hold]:
        spec, group = self._job.spec, self._group
        asked = spec.conda if package.manager == "conda" else spec.pip
        for each in _excluding(asked, package, newest):
            if holds(each.marker, group.platform, group.stack.python):
                yield Hold("manifest", [], f"the project asks for {each.text}")
        if package.manager == "pip":
            for each in _excluding(spec.preferred, package, newest):
                yield Hold("manifest", [], f"the manifest prefers {each.text}")
        yield from self._of_date(newest)

    def _of_date(self, newest: Offer) -> Iterator[Hold]:
        as_of = self._group.wanted.as_of
        if as_of and newest.date > as_of:
            yield Hold("manifest", [], f"it came out on {newest.date}, and the lock is as of {as_of}")

    def _on_framework(self, framework: Framework, newest: Offer) -> Iterator[Hold]:
        """Yield the reasons in the order in which they would have to be mended."""
        job, version = self._job, newest.version
        wanted = constraints_of(job.spec, job.root)
        releases, variant = wanted.wish_for(framework, self._group.platform)
        if releases and not satisfies(version, releases):
            yield Hold("manifest", [], f"the project asks for {framework}{releases}")
        yield from self._of_date(newest)
        known = last_patch_of(job.catalog, version, "linux-64", framework)
        scanning = update_command(version, framework)
        lacking = Hold("catalogue", [], f"the catalogue lacks {TITLES[framework]} {version}; {scanning} adds it")
        if not known:
            yield lacking

        # The targets of other locks count too, since the platforms keep to one release.
        alone = Constraints.only(framework, f"=={version}", variant)._replace(source=wanted.source)
        for name in dict.fromkeys([*self._group.targets, *job.spec.targets]):
            plan = make_plan({name: job.spec.targets[name]}, alone, job.catalog)
            if name in self._group.targets or not plan.groups:
                yield from self._of_findings(plan.findings, name)
        targets = {name: job.spec.targets[name] for name in self._group.targets}
        plan = make_plan(targets, self._group.wanted.with_releases(framework, f"=={version}"), job.catalog)
        for item in self._new_doubts(plan.findings):
            if item.code in ("frameworks-conflict", "framework-pin-overridden"):
                yield Hold("package", [name for name in self._group.stack.versions if name != framework], item.message)
            named = [bound.name for bound in wanted.packages if bound.name in names_in(item.message)]
            yield Hold("package" if named else "manifest", sorted(set(named)), item.message)
        if moved_by := self._upgraded.moved_by:
            asked = {bound.name for bound in wanted.packages}
            holders = sorted({name for failure in moved_by for name in asked & failure.names})
            yield Hold("package", holders, "; ".join(reasons_of(moved_by)))
        for item in self._findings:
            if item.code == "package-holds-back":  # as when a package has no release for the Pythons of that one
                yield Hold("package", [], item.message)
        if known and numbers(version) > numbers(known.version):
            yield lacking

    def _of_stack(self, package: LockedPackage, newest: Offer) -> Iterator[Hold]:
        """Yield the reasons for a pin of envbuilder's own: for CUDA's libraries the rules', and else the pin's."""
        group, catalog = self._group, self._job.catalog
        recipe = recipe_of(group, catalog)
        parse, pins = (parse_conda, recipe.conda) if package.manager == "conda" else (parse_pip, recipe.pip)
        pins = [pin for pin in pins if _excluding([parse(pin.spec)], package, newest)]
        if not pins:
            return
        for build in group.candidate.builds if package.manager == "pip" else ():
            declared = declared_bounds(build).get(package.name)
            if declared and not satisfies(newest.version, declared):
                yield Hold("package", [build.framework], f"{build} requires {package.name}{declared}")
        if is_library_package(package.name) or package.name == CONDA_MARKER:
            stack, version = group.stack.as_partial(), numbers(newest.version)
            is_cudnn = library_kind(package.name) == "cudnn"
            stack = stack._replace(cudnn=version) if is_cudnn else stack._replace(cuda=version[:2])
            for name, machine in group.targets.items():
                yield from self._of_findings(judge(machine, stack, catalog), name)
            known = {library.version for library in catalog.libraries if library.package == package.name}
            if known and numbers(newest.version) > max(map(numbers, known)):
                yield Hold("catalogue", [], f"the catalogue of {catalog.date} has not read which GPUs it has code for")
        for pin in pins:
            yield Hold("stack", [], f"envbuilder asks for {pin.spec}: {pin.why}")

    def _new_doubts(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return the errors, and the warnings of a kind that the upgraded stack does not have too."""
        accepted = {item.code for item in without_notes(self._group.findings)}
        return [item for item in without_notes(findings) if item.severity == "error" or item.code not in accepted]

    def _of_findings(self, findings: Sequence[Finding], target: str) -> Iterator[Hold]:
        for item in self._new_doubts(findings):
            kind = _KIND_OF_CAUSE.get(item.cause, "system")
            holders = {"package": [str(self._group.stack.lead)], "catalogue": []}.get(kind, [target])
            yield Hold(kind, holders, item.message)

    def _of_python(self, package: LockedPackage, newest: Offer) -> Iterator[Hold]:
        platform, python = self._group.platform, self._group.stack.python
        if package.manager != "pip" or newest.fit(platform, python) in ("built", "source"):
            return
        if newest._replace(requires_python="").fit(platform, python) in ("built", "source"):
            yield Hold("python", [], f"it requires Python {newest.requires_python}, and the stack has {show(python)}")
        elif any(file.is_for(platform) for file in newest.built):
            yield Hold("python", [], f"it has no wheel for Python {show(python)}")
        else:
            yield Hold("system", list(self._group.targets), f"it has no file for {platform}")

    def _by_trial(self, package: LockedPackage, newest: Offer) -> Hold | None:
        """Solve with that very release, and with nothing older than the upgrade has."""
        solution, spec = self._upgraded.solution, self._job.spec
        from_index = [each for each in solution.pip.packages if each.name not in solution.pip.direct]
        floors = {each.name: f">={without_variant(each.version)}" for each in from_index}
        if package.manager == "pip":
            tried = self._solver.solve(self._group, Steering(floors | {package.name: f"=={newest.version}"}))
        else:
            named = {each.name for each in spec.conda} - {package.name}
            lines = [f"{each.name}>={each.version}" for each in solution.conda if each.name in named]
            conda = (*spec.conda, *map(parse_conda, [*lines, f"{package.name}=={newest.version}"]))
            solver = StackSolver(self._job._replace(spec=spec._replace(conda=conda)))
            tried = solver.solve(self._group, Steering(floors))
        if not isinstance(tried, Failure):
            return None
        graph = Graph(solution.packages, solution.pip.local, solution.pip.needs)
        involved = [node for node in graph.nodes if normalise(node.name) in tried.names and node.name != package.name]
        dependents = [node for node in involved if Node.of(package) in graph.needs_of(node)]
        holders = sorted({node.name for node in dependents or involved})
        return Hold("package", holders, f"a trial solve says: {_without_preamble(tried.explanation)}")


def _without_preamble(explanation: str) -> str:
    """Return a solver's account on one line, from its first "Because" if it has one."""
    account = " ".join(explanation.split())
    _, because, rest = account.partition("Because")
    return because + rest or account


def _excluding(requirements: Sequence[UserRequirement], package: LockedPackage, newest: Offer) -> list[UserRequirement]:
    """Return the requirements on a package that its newest release does not meet."""
    on_it = [each for each in requirements if normalise(each.name) == normalise(package.name)]
    return [each for each in on_it if each.specifier and not satisfies(newest.version, each.specifier)]
