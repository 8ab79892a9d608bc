"""Say what a clash of files means for a lock, and refuse to make one with a grave clash."""

from collections.abc import Collection, Iterable, Sequence

from envbuilder.locking.packages import LockedPackage
from envbuilder.locking.rivals import Clash, known_clashes
from envbuilder.model.errors import FileClashError
from envbuilder.model.findings import Finding, errors_in
from envbuilder.model.specifiers import normalise

_ONE_CUDA = "take releases of those that need them which are built for one CUDA, or use two environments"


def check_solutions(solutions: Iterable[Sequence[LockedPackage]], named: Collection[str]) -> list[Finding]:
    """Return a warning for each known clash among packages that are about to be locked; raise for a grave one.

    `named` are the pip packages that the manifest asks for.
    """
    findings = []
    for packages in solutions:
        for clash in known_clashes((package.as_listed() for package in packages), named):
            found = finding_in_lock(clash, packages, named, f"they meet in {clash.where}")
            findings.append(found if found.severity == "error" else naming_the_kept(found, clash))
    findings = list(dict.fromkeys(findings))
    if grave := errors_in(findings):
        raise FileClashError("nothing was locked", findings=grave)
    return findings


def finding_in_lock(clash: Clash, packages: Sequence[LockedPackage], named: Collection[str], *evidence: str) -> Finding:
    """Return the finding for a clash among a lock's packages, with what brings each and what to change."""
    needers = {name: _needers_of(name, packages) for name in clash.names}
    brought = [f"{name} comes with {', '.join(others)}" for name, others in needers.items() if others]
    return clash.as_finding(_fix(clash, named, needers), *evidence, *brought)


def naming_the_kept(found: Finding, clash: Clash) -> Finding:
    """Return a clash's finding with whose files every install gives. Between two of conda's, rattler chooses."""
    kept = clash.packages[0]
    return found if kept.manager == "conda" else found._replace(message=f"{found.message}; {kept.name}'s are used")


def without_foreseen(of_locking: Iterable[Finding], of_installing: Iterable[Finding]) -> list[Finding]:
    """Leave out of what locking found each clash that installing has since seen in the files."""
    seen = {item.message for item in of_installing if item.code == "files-shared"}
    return [item for item in of_locking if item.message not in seen]


def _needers_of(name: str, packages: Sequence[LockedPackage]) -> list[str]:
    return sorted(package.name for package in packages if name in map(normalise, package.dependency_names))


def _fix(clash: Clash, named: Collection[str], needers: dict[str, list[str]]) -> str:
    if clash.mixes_cuda:
        return _ONE_CUDA
    if clash.is_overlay:
        return "none needed"
    if any(package.manager == "conda" for package in clash.packages):
        return "if either misbehaves, change the manifest so that it brings only one of them"
    kept, *others = clash.names
    if unneeded := [name for name in others if name in named and not needers[name]]:
        return f"keep one of them, as with `envbuilder drop {' '.join(unneeded)}`"
    if kept in named and not needers[kept]:
        return f"none needed; to use the other's instead, `envbuilder drop {kept}`"
    return "none needed; to use another's instead, name only that one in the manifest"
