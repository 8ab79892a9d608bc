"""Find the framework's release and the Python that a dependency file asks for."""

import re

from envbuilder.frameworks.tensorflow.in_projects import precedence, says_the_release
from envbuilder.frameworks.tensorflow.names import CPU_PACKAGES
from envbuilder.model.kinds import Platform
from envbuilder.model.requirements import UserRequirement, with_wheel_version
from envbuilder.model.specifiers import both, holds, implies, normalise, overlap, pinned_version
from envbuilder.model.versions import Numbers, numbers, show
from envbuilder.project.conversion.draft import Draft
from envbuilder.project.importers import reasons
from envbuilder.project.importers.imported import PYTHON_MINORS, ImportedRequirements


def draft_with_stack(imported: ImportedRequirements, platform: Platform, pythons: str = "") -> Draft:
    """Return a draft with the file's release and Python, as meant for `platform`. `pythons` replaces the file's."""
    draft = Draft(imported.changes, pythons=pythons or imported.pythons())
    asked = _framework_lines(imported.constrained_pip()) + _framework_lines(imported.conda)
    locked = _framework_lines(imported.locked)
    holding = _holding(locked + asked or _framework_lines(imported.constraints), platform, draft)
    for line in asked:
        if line not in holding:
            draft.changes.add(reasons.OTHER_SYSTEM, line.text)
    for line in holding:
        _take_release(line, draft)
    return draft


def is_framework(requirement: UserRequirement) -> bool:
    """Return whether a line asks for the framework, by name or by the address of its wheel."""
    return says_the_release(normalise(with_wheel_version(requirement).name))


def minors_in(pythons: str) -> list[Numbers]:
    """Return the minor versions of Python that a specifier allows and envbuilder can install, the oldest first."""
    return [minor for minor in PYTHON_MINORS if overlap(pythons, f"=={show(minor)}.*")]


def python_as_written(pythons: str) -> str:
    """Return a specifier as the manifest's `python`: a minor version, a range, or empty where any will do."""
    minors = minors_in(pythons)
    if len(minors) == 1:
        return show(minors[0])
    return "" if minors == PYTHON_MINORS else pythons


def releases_as_written(releases: str) -> str:
    """Return a specifier as the manifest's `tensorflow`: 2.10.1, 2.10 for any of its patches, or a range."""
    plain = re.fullmatch(r"==(?:(?P<release>\d+\.\d+\.\d+)|(?P<series>\d+\.\d+)\.\*)", releases)
    return plain["release"] or plain["series"] if plain else releases


def _framework_lines(requirements: list[UserRequirement]) -> list[UserRequirement]:
    lines = [with_wheel_version(requirement) for requirement in requirements if is_framework(requirement)]
    return sorted(lines, key=lambda line: precedence(line.name))


def _holding(lines: list[UserRequirement], platform: Platform, draft: Draft) -> list[UserRequirement]:
    """Return the lines whose markers hold on the newest Python that has any, and keep the draft to such Pythons."""
    minors = minors_in(draft.pythons) or PYTHON_MINORS
    by_minor = {minor: [line for line in lines if holds(line.marker, platform, minor)] for minor in minors}
    holding = next((by_minor[minor] for minor in reversed(minors) if by_minor[minor]), [])
    alike = [minor for minor in minors if by_minor[minor] == holding]
    if alike[0] != minors[0]:
        draft.pythons = both(draft.pythons, f">={show(alike[0])}")
    if alike[-1] != minors[-1]:
        major, last = alike[-1]
        draft.pythons = both(draft.pythons, f"<{major}.{last + 1}")
    return holding


def _take_release(line: UserRequirement, draft: Draft) -> None:
    """Narrow the draft's releases by a line. One that contradicts an earlier line is left out."""
    releases = _final_releases(line, draft)
    if not overlap(draft.releases, releases):
        draft.changes.add(reasons.CONTRADICTED, line.text)
        return
    if not implies(draft.releases, releases):
        draft.releases = releases if implies(releases, draft.releases) else both(draft.releases, releases)
    if line.url or line.path or line.name in CPU_PACKAGES:
        draft.changes.add(reasons.OTHER_BUILD, line.text)


def _final_releases(line: UserRequirement, draft: Draft) -> str:
    """Return a line's specifier. An exact version gets three parts, and loses what follows them."""
    whole_release = re.fullmatch(r"==(\d+\.\d+\.\d+)\.\*", line.specifier)  # as conda reads =2.6.0
    version = whole_release[1] if whole_release else pinned_version(line.specifier)
    if not version or not numbers(version) or not overlap(line.specifier, ""):
        return line.specifier
    if re.search(r"\d\.?(a|b|rc|dev)", version.partition("+")[0]):
        draft.changes.add(reasons.PRERELEASE, line.text)
    return f"=={show((*numbers(version), 0, 0)[:3])}"
